// Sends each form that has `data-api` to the API as JSON. Its other attributes say how:
//   data-auto     on each change            data-confirm  after this question
//   data-clears   and then empties it       data-goto     and then goes there, with {id} filled in
//   data-saved    and then says this        data-reveals  and then shows the new key in that element
//   data-once     Full autonomy can be confirmed for this once
//   data-guarded  not just after it came or moved, when a click was meant for something else

import { call, Refused, leaveFor } from "./api.js";
import { setFiles, upload } from "./attach.js";
import { find, toast, unsaved } from "./dom.js";
import { dropDraft, keepDraft } from "./drafts.js";
import { clearErrors, offerChoice, showError } from "./faults.js";
import { hasJustMoved, isReloading, refresh } from "./live.js";

/** @typedef {Record<string, unknown>} Fields */

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
async function fieldsOf(form, submitter) {
  /** @type {Fields} */
  const fields = {};
  for (const field of /** @type {Iterable<HTMLInputElement>} */ (form.elements)) {
    const isLeftOut = field.type === "submit" ? field !== submitter : field.type === "radio" && !field.checked;
    if (!field.name || isLeftOut) continue;
    if ("list" in field.dataset) fields[field.name] = [fields[field.name] ?? [], field.checked ? field.value : []].flat();
    else if (field.type === "checkbox") fields[field.name] = field.checked;
    else if (field.type === "file") fields[field.name] = await upload(form, field.dataset.upload);
    else fields[field.name] = field.type === "range" || "json" in field.dataset ? JSON.parse(field.value || "null") : field.value;
  }
  return fields;
}

/** @param {HTMLDialogElement} dialog */
function isConfirmed(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

/**
 * Our own edit of a file is no reason to refuse our next one.
 * @param {unknown} old
 * @param {string | undefined} now
 * @param {ParentNode} within
 */
function renewVersion(old, now, within) {
  for (const input of within.querySelectorAll("input")) {
    if (now && input.name === "version" && input.value === old) input.value = now;
  }
}

/**
 * Asks what a level at which nobody is asked needs. Returns the fields to send again, unless the answer is no.
 * @param {HTMLFormElement} form
 * @param {Fields} fields
 */
async function withAutonomy(form, fields) {
  const canBeOnce = "once" in form.dataset;
  const forGood = find("#autonomy-once input", HTMLInputElement);
  forGood.checked = false;
  find("#autonomy-once", HTMLElement).hidden = !canBeOnce;
  find("#autonomy-kept", HTMLElement).hidden = canBeOnce;
  if (!(await isConfirmed(find("#autonomy", HTMLDialogElement)))) return null;
  if (canBeOnce && !forGood.checked) return { ...fields, confirmed: true };
  const { version } = await call("POST /api/autonomy", {});
  return "version" in fields ? { ...fields, version } : fields;
}

/**
 * @param {HTMLFormElement} form
 * @param {Record<string, string>} answer
 */
function finish(form, answer) {
  const { goto, saved, reveals } = form.dataset;
  if (goto) return leaveFor(goto.replace("{id}", answer.id));
  if ("clears" in form.dataset) {
    form.reset();
    setFiles(form, []);
  }
  if (reveals) {
    find(`#${reveals}`, HTMLElement).hidden = false;
    find(`#${reveals} pre`, HTMLElement).textContent = answer.key;
  }
  if (answer.note ?? saved) toast(answer.note ?? saved);
}

/** @type {WeakMap<HTMLFormElement, {isChanged: boolean}>} The forms on their way, and whether each was edited since. */
const sending = new WeakMap();

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
async function send(form, submitter) {
  const { api = "", confirm } = form.dataset;
  if (sending.has(form)) return;
  const progress = { isChanged: false };
  sending.set(form, progress);
  unsaved.add(form);
  clearErrors(form);
  const holdsText = form.querySelector("textarea, [type=text], [type=number], [type=password]") !== null;
  let isSent = false;
  try {
    if (confirm) find("#confirm p", HTMLElement).textContent = confirm;
    if (!confirm || (await isConfirmed(find("#confirm", HTMLDialogElement)))) {
      const fields = await fieldsOf(form, submitter);
      const answer = await call(api, fields).catch(async (error) => {
        if (!(error instanceof Refused && error.status === 428)) throw error;
        const confirmed = await withAutonomy(form, fields);
        return confirmed && call(api, confirmed);
      });
      if (answer) {
        isSent = true;
        // Several forms may edit one file, but two empty texts have the same version too.
        renewVersion(fields.version, answer.version, form.querySelector("[data-draft]") ? form : document);
        finish(form, answer);
      }
    }
  } catch (error) {
    const line = showError(form, error);
    if (holdsText && error instanceof Refused && error.status === 409) await offerChoice(form, line, () => refresh(true));
  }
  sending.delete(form);
  if (isSent && progress.isChanged && "auto" in form.dataset) return send(form, null);
  // What was typed stays until it is saved. A switch goes back to what is so.
  if (!holdsText || (isSent && (!progress.isChanged || "clears" in form.dataset))) dropDraft(form);
  else keepDraft(form);
  if (!(isSent && form.dataset.goto) && document.body.classList.contains("console")) refresh(true);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.dataset.api) return;
  event.preventDefault();
  if ("guarded" in form.dataset && hasJustMoved(form)) toast("That has only just come here. Read it, and press again.");
  else send(form, event.submitter);
});

let previewTimer = 0;

/** Has the preview follow what is typed, saved or not. */
function previewDrafts() {
  const texts = document.getElementById("texts");
  const drafts = [...(texts?.querySelectorAll("textarea") ?? [])].filter((area) => area.form && unsaved.has(area.form));
  const prompt = document.getElementById("prompt");
  prompt?.toggleAttribute("data-keep", drafts.length > 0);
  if (!texts || !prompt || drafts.length === 0) return;
  clearTimeout(previewTimer);
  previewTimer = setTimeout(async () => {
    const fields = Object.fromEntries(drafts.map((area) => [area.dataset.draft, area.value]));
    prompt.textContent = await call(texts.dataset.preview ?? "", fields).then((answer) => answer.prompt, (error) => error.message);
  }, 150);
}

document.addEventListener("refreshed", previewDrafts);

document.addEventListener("input", (event) => {
  const field = /** @type {HTMLInputElement} */ (event.target);
  const form = field.form;
  if (!form) return;
  unsaved.add(form);
  keepDraft(form);
  const progress = sending.get(form);
  if (progress) progress.isChanged = true;
  const output = form.querySelector("output");
  if (output && field.dataset.limit) {
    const { limit, unit = "" } = field.dataset;
    const length = unit ? new Blob([field.value]).size : [...field.value].length;
    output.textContent = `${length} / ${limit}${unit}`;
    output.classList.toggle("over", length > Number(limit));
    previewDrafts();
  }
  if (field.type === "range") form.requestSubmit();
});

document.addEventListener("change", (event) => {
  const { form, type } = /** @type {HTMLInputElement} */ (event.target);
  if (form && "auto" in form.dataset && type !== "range") form.requestSubmit();
});

document.addEventListener("keydown", (event) => {
  const area = event.target;
  if (!(area instanceof HTMLTextAreaElement) || event.key !== "Enter" || event.isComposing) return;
  // A phone's keyboard has no other way to start a new line.
  const entersSend = "enter" in area.dataset && !event.shiftKey && matchMedia("(pointer: fine)").matches;
  if (entersSend || event.metaKey || event.ctrlKey) {
    event.preventDefault();
    if (!area.form?.querySelector("#send:disabled")) area.form?.requestSubmit();
  }
});

/** The edits of files that would be left behind, unless it is we who load the page anew. */
function abandoned() {
  return [...document.forms].filter((form) => !isReloading && unsaved.has(form) && form.querySelector("[data-draft]"));
}

addEventListener("beforeunload", (event) => abandoned().length > 0 && event.preventDefault());
addEventListener("pagehide", () => abandoned().forEach(dropDraft));
