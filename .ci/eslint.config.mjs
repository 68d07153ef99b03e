import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/pkg/", "**/target/"] },
  js.configs.recommended,
  { files: ["web/page/**"], languageOptions: { globals: globals.browser } },
];
