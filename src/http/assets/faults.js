// Says beside a form why it was not sent.

import { fetchPage, Unreached } from "./api.js";
import { button, make, versionOf } from "./dom.js";
import { dropDraft } from "./drafts.js";

/** @param {HTMLFormElement} form */
const homeOf = (form) => form.closest(".row, .card, section, main > .heading, dialog") ?? form;

/** @param {HTMLFormElement} form */
export function clearErrors(form) {
  homeOf(form).querySelectorAll("[data-added]").forEach((old) => old.remove());
}

/**
 * @param {HTMLFormElement} form
 * @param {unknown} error
 */
export function showError(form, error) {
  const message = error instanceof Error ? error.message : String(error);
  const sentence = `${message.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1)).replaceAll("`", "")}. `;
  const line = make("div", { className: "banner bad", role: "alert" }, sentence);
  line.dataset.added = error instanceof Unreached ? "until-back" : "";
  homeOf(form).append(line);
  return line;
}

/**
 * Shows what the form's file holds now, and lets the person choose between that and their edit.
 * @param {HTMLFormElement} form
 * @param {HTMLElement} line
 * @param {() => void} reload
 */
export async function offerChoice(form, line, reload) {
  const { fresh } = await fetchPage();
  const now = [...fresh.forms].find((other) => other.id === form.id && other.dataset.api === form.dataset.api);
  const fields = /** @type {Iterable<HTMLInputElement>} */ (now?.querySelectorAll("textarea, input:not([type=hidden])") ?? []);
  const theirs = [...fields].map((field) => [field.closest("label")?.textContent, field.value || field.placeholder].filter(Boolean).join(": "));
  if (now && theirs.length > 0) {
    const keep = () => {
      Object.assign(versionOf(form) ?? {}, { value: versionOf(now)?.value });
      form.requestSubmit();
    };
    line.append("There, it now reads:", make("pre", {}, theirs.join("\n")), button("Save mine over it", keep));
  }
  const drop = () => {
    dropDraft(form);
    line.remove();
    reload();
  };
  line.append(button("Drop my edit, and load theirs", drop));
}
