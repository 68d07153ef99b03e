// Finding and making elements. Text always goes in as text.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function find(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`the page has no ${type.name} named ${id}`);
}

/**
 * @param {string} id
 * @param {string} text
 */
export function say(id, text) {
  const element = find(id, HTMLElement);
  // A screen reader would announce the same text again.
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {string} tag
 * @param {string} [textContent]
 * @returns {HTMLElement}
 */
export function make(tag, textContent = "") {
  return Object.assign(document.createElement(tag), { textContent });
}

/**
 * Unlike `disabled`, this lets a button keep the focus, so a second Enter does not land on another one.
 * @param {HTMLElement} button
 * @param {boolean} isAvailable
 */
export function setAvailable(button, isAvailable) {
  button.setAttribute("aria-disabled", String(!isAvailable));
}

/**
 * Starts a worker, whose failure to load or to run goes to `onFailure`.
 * @template Message
 * @param {string} file
 * @param {(message: Message) => void} onMessage
 * @param {(reason: string) => void} onFailure
 * @returns {Worker}
 */
export function startWorker(file, onMessage, onFailure) {
  const worker = new Worker(file, { type: "module" });
  worker.onmessage = ({ data }) => onMessage(data);
  worker.onerror = (event) => {
    event.preventDefault();
    onFailure(event.message || `${file} or a script that it imports could not be downloaded`);
  };
  return worker;
}
