// Keeps what was typed in a text area through a sign-in, or while its form is gone because a file is broken.

import { unsaved, versionOf } from "./dom.js";

/** @param {HTMLFormElement} form */
const keyOf = (form) => `draft ${form.id} ${form.dataset.api}`;

/** @param {HTMLFormElement} form */
export function keepDraft(form) {
  const text = form.querySelector("textarea")?.value;
  if (text !== undefined) sessionStorage.setItem(keyOf(form), JSON.stringify({ text, version: versionOf(form)?.value }));
}

/** @param {HTMLFormElement} form */
export function dropDraft(form) {
  unsaved.delete(form);
  sessionStorage.removeItem(keyOf(form));
}

export function restoreDrafts() {
  for (const area of document.querySelectorAll("textarea")) {
    const kept = area.form && !unsaved.has(area.form) && sessionStorage.getItem(keyOf(area.form));
    if (!area.form || !kept) continue;
    const { text, version } = JSON.parse(kept);
    area.value = text;
    // The version that it was begun on, so that it overwrites nothing newer.
    Object.assign(versionOf(area.form) ?? {}, { value: version });
    area.dispatchEvent(new Event("input", { bubbles: true }));
  }
}
