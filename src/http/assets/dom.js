// Finding elements, and bringing them up to date without disturbing whoever is using them.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} within
 * @returns {T}
 */
export function find(selector, type, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`no ${selector} on this page`);
  return found;
}

/**
 * @param {string} tag
 * @param {object} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @param {string} label
 * @param {() => void} onclick
 */
export const button = (label, onclick) => make("button", { type: "button", onclick }, label);

/**
 * @param {HTMLFormElement} form
 * @returns {HTMLInputElement | null} The field that says which version of a file it edits.
 */
export const versionOf = (form) => form.querySelector("[name=version]");

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const box = document.getElementById("toast");
  if (!box) return;
  box.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.textContent = ""), 4000);
}

/** The forms with something typed and not saved, or on its way. They keep their fields, and so their version. */
export const unsaved = new WeakSet();

/** @param {Node} node */
const idOf = (node) => (node instanceof Element ? node.getAttribute("id") : null);

/** @param {Node} node */
const isOurs = (node) => node instanceof Element && node.hasAttribute("data-added");

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

/**
 * Makes `old` like `fresh`. What stays keeps its focus, its scroll position and whether it is open.
 * @param {Node} old
 * @param {Node} fresh
 */
export function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  const isField = old.matches("input, textarea, select, output");
  if (old.hasAttribute("data-keep") || (isField && unsaved.has(old.closest("form") ?? old))) return;
  copyAttributes(old, fresh);
  if (old instanceof HTMLInputElement && fresh instanceof HTMLInputElement) {
    old.checked = fresh.checked;
    if (old.type !== "file" && old.value !== fresh.value) old.value = fresh.value;
    return;
  }
  const value = fresh instanceof HTMLTextAreaElement || fresh instanceof HTMLSelectElement ? fresh.value : null;
  morphChildren(old, fresh);
  if (value !== null && "value" in old && old.value !== value) old.value = value;
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map(idOf));
  const spare = [...old.childNodes].filter((node) => !isOurs(node));
  // First, so that what stays need not be moved, which would lose its focus.
  spare.filter((node) => idOf(node) && !ids.has(idOf(node))).forEach((node) => node.remove());
  /** @type {ChildNode | null} */
  let previous = null;
  for (const child of wanted) {
    const index = spare.findIndex((node) => node.nodeName === child.nodeName && idOf(node) === idOf(child));
    const kept = index < 0 ? child : spare.splice(index, 1)[0];
    if (kept !== child) morph(kept, child);
    if (kept === child || (previous && previous.compareDocumentPosition(kept) & Node.DOCUMENT_POSITION_PRECEDING)) {
      if (previous) previous.after(kept);
      else old.prepend(kept);
    }
    previous = kept;
  }
  spare.forEach((node) => node.remove());
}
