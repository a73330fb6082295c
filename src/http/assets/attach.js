// The files of a message: each pick adds to them, and each can be taken off again.

import { call } from "./api.js";
import { button, make } from "./dom.js";
import { clearErrors, showError } from "./faults.js";

/** @type {WeakMap<HTMLFormElement, File[]>} */
const attached = new WeakMap();

/**
 * @param {HTMLFormElement} form
 * @param {File[]} files
 */
export function setFiles(form, files) {
  attached.set(form, files);
  const chips = files.map((file) => {
    const remove = button("×", () => setFiles(form, files.filter((other) => other !== file)));
    return make("span", {}, file.name, Object.assign(remove, { className: "quiet", ariaLabel: `Remove ${file.name}` }));
  });
  form.querySelector("output.chips")?.replaceChildren(...chips);
}

/** @param {number} bytes */
const size = (bytes) => (bytes < 2 ** 20 ? `${bytes} bytes` : `${Number((bytes / 2 ** 20).toFixed(1))} MiB`);

document.addEventListener("change", ({ target: input }) => {
  if (!(input instanceof HTMLInputElement && input.files && input.form)) return;
  const { form, dataset } = input;
  const [most, largest] = [Number(dataset.most), Number(dataset.largest)];
  const files = [...(attached.get(form) ?? []), ...input.files];
  const tooLarge = files.find((file) => file.size > largest);
  input.value = "";
  clearErrors(form);
  if (files.length > most) showError(form, `a message takes at most ${most} files (uploads.maxFiles)`);
  else if (tooLarge) showError(form, `the file ${tooLarge.name} is larger than ${size(largest)} (uploads.maxFileSize)`);
  else setFiles(form, files);
});

/**
 * Returns the ids to attach them by.
 * @param {HTMLFormElement} form
 * @param {string | undefined} path
 */
export function upload(form, path) {
  const files = attached.get(form) ?? [];
  return Promise.all(files.map(async (file) => (await call(`POST ${path}?name=${encodeURIComponent(file.name)}`, file)).id));
}
