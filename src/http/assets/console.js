// Pages are rendered by the daemon. These modules keep them live, and send their forms to the API.

import "./apps.js";
import "./devices.js";
import "./forms.js";
import { start } from "./live.js";
import "./palette.js";
import { tellPresence } from "./rooms.js";

document.documentElement.classList.add("ready");
if (document.body.classList.contains("console")) {
  start();
  tellPresence();
  document.querySelector("#frame [aria-current]")?.scrollIntoView({ block: "nearest", inline: "end" });
}
