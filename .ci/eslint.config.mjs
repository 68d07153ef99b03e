import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/pkg/", "**/target/"] },
  js.configs.recommended,
  { files: ["web/page/**"], languageOptions: { globals: globals.browser } },
  // These run in Node, and send some of their functions to a browser.
  { files: [".ci/browser.mjs", ".ci/browser/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
