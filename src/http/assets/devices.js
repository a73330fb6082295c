// Adds this browser to those that get pushes.

import { call } from "./api.js";
import { worker } from "./bell.js";
import { toast } from "./dom.js";

/** Edge's and Chrome's names hold Safari's, so the order matters. */
function nameOfDevice() {
  /** @param {string[]} names */
  const first = (names) => names.find((name) => navigator.userAgent.includes(name));
  const browser = first(["Firefox", "Edg", "Chrome", "Safari"])?.replace("Edg", "Edge") ?? "A browser";
  return `${browser} on ${first(["iPhone", "iPad", "Android", "Mac", "Windows", "Linux"]) ?? "a device"}`;
}

/** @param {string} key The daemon's, in base64url. */
async function add(key) {
  if (!isSecureContext) throw new Error("Open the console at its https address first.");
  if (!("PushManager" in globalThis)) throw new Error("This browser takes no pushes here. On an iPhone, use Add to Home Screen first.");
  if ((await Notification.requestPermission()) !== "granted") throw new Error("Allow notifications for this site in the browser first.");
  const { pushManager } = await worker();
  const subscribe = () => pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key });
  // One that was made with another daemon's key stands in the way.
  const subscription = await subscribe().catch(async () => {
    await (await pushManager.getSubscription())?.unsubscribe();
    return subscribe();
  });
  return (await call("POST /api/devices", { name: nameOfDevice(), subscription: subscription.toJSON() })).note;
}

document.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLElement && target.id === "add-device") {
    add(target.dataset.key ?? "").then(toast, (error) => toast(error.message));
  }
});
