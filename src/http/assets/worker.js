// The service worker. It shows pushes, and keeps no copy of any page.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));

worker.addEventListener("install", () => worker.skipWaiting());

worker.addEventListener("push", (event) => {
  /** @type {{title: string, body: string, quiet: boolean}} */
  const { title, body, quiet } = event.data?.json() ?? {};
  // A browser ends the subscription if a push shows nothing, so a quiet one silently takes the last one's place.
  const options = { body, tag: "needs-you", icon: "/icon-192.png", silent: quiet, renotify: !quiet };
  event.waitUntil(worker.registration.showNotification(title, options));
});

worker.addEventListener("notificationclick", (event) => {
  event.notification.close();
  const path = event.notification.tag === "turn" ? "/chat" : "/";
  const show = async () => {
    const pages = await worker.clients.matchAll({ type: "window", includeUncontrolled: true });
    const page = pages.find(({ url }) => (path === "/" ? new URL(url).pathname === path : new URL(url).pathname.startsWith(path)));
    return page ? page.focus() : worker.clients.openWindow(path);
  };
  event.waitUntil(show());
});
