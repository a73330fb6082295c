// The palette, and the keys that open it and the Control Center.

import { find, make } from "./dom.js";

const palette = document.getElementById("palette");

/** @param {string} id */
function toggle(id) {
  const dialog = find(`#${id}`, HTMLDialogElement);
  if (dialog.open) return dialog.close();
  dialog.showModal();
  if (dialog === palette) {
    find("input", HTMLInputElement, dialog).value = "";
    searching = search("");
  }
}

let latest = "";
let searching = Promise.resolve();

/** @param {string} text */
async function search(text) {
  latest = text;
  /** @type {{kind: string, title: string, href: string}[]} */
  const hits = await fetch(`/api/search?q=${encodeURIComponent(text)}`).then((answer) => (answer.ok ? answer.json() : []), () => []);
  if (text !== latest) return;
  const options = hits.map(({ kind, title, href }, index) =>
    make("a", { href, id: `hit-${index}`, role: "option", tabIndex: -1 }, title, make("span", { className: "muted" }, kind)),
  );
  const nothing = make("p", { className: "muted" }, "Nothing has that name.");
  find("#hits", HTMLElement).replaceChildren(...(hits.length > 0 ? options : [nothing]));
  move(1);
}

/** @param {number} step */
function move(step) {
  const options = [...find("#hits", HTMLElement).querySelectorAll("a")];
  const next = options.at((options.findIndex((option) => option.ariaSelected === "true") + step) % options.length);
  options.forEach((option) => (option.ariaSelected = String(option === next)));
  next?.scrollIntoView({ block: "nearest" });
  find("#palette input", HTMLInputElement).setAttribute("aria-activedescendant", next?.id ?? "");
}

if (palette instanceof HTMLDialogElement) {
  const input = find("input", HTMLInputElement, palette);
  input.addEventListener("input", () => (searching = search(input.value)));
  input.addEventListener("keydown", async (event) => {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      event.preventDefault();
      move(event.key === "ArrowDown" ? 1 : -1);
    } else if (event.key === "Enter") {
      await searching;
      /** @type {HTMLElement | null} */ (palette.querySelector("[aria-selected=true]"))?.click();
    }
  });
  document.addEventListener("keydown", (event) => {
    const id = { k: "palette", L: "control" }[event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase()];
    if (!id || !(event.metaKey || event.ctrlKey)) return;
    event.preventDefault();
    toggle(id);
  });
  document.addEventListener("click", (event) => {
    const target = /** @type {Element} */ (event.target);
    const id = target.closest("[data-open]")?.getAttribute("data-open");
    if (id) toggle(id);
    // A click on the backdrop lands on the dialog itself.
    else if (target === palette || target.closest("#hits a")) palette.close();
  });
}
