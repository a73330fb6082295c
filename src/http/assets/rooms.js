// Mentions in a room's composer, and the person's presence, by which agents welcome them back.

import { call } from "./api.js";
import { find, toast } from "./dom.js";

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement && "mention" in target.dataset)) return;
  const area = find("#message", HTMLTextAreaElement);
  const gap = /\S$/.test(area.value.slice(0, area.selectionStart)) ? " " : "";
  area.setRangeText(`${gap}${target.textContent} `, area.selectionStart, area.selectionEnd, "end");
  area.focus();
  area.dispatchEvent(new Event("input", { bubbles: true }));
});

/** A tab that is only left open is nobody's presence. */
export function tellPresence() {
  const tell = async () => {
    if (document.hidden || Date.now() - Number(sessionStorage.seenAt ?? 0) < 60_000) return;
    sessionStorage.seenAt = Date.now();
    const { note } = await call("POST /api/presence", {}).catch(() => ({ note: "" }));
    if (note) toast(note);
  };
  for (const name of ["pointerdown", "keydown", "wheel", "visibilitychange"]) document.addEventListener(name, tell, { passive: true });
  tell();
}
