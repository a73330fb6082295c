// Uses the console in Chromium, as a person would: console.mjs STORY URL
// It runs in the project's folder, which tests/e2e/console.rs has set up for the story.

import assert from "node:assert/strict";
import fs from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(`${process.env.NODE_PACKAGES}/`);
const [story, url] = process.argv.slice(2);

const browser = await require("playwright-core").chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-background-networking", "--disable-component-update", "--autoplay-policy=no-user-gesture-required"],
});
const context = await browser.newContext({ baseURL: url, viewport: { width: 1280, height: 800 } });
context.setDefaultTimeout(60_000);
const page = await context.newPage();

const faults = [];
page.on("pageerror", (error) => faults.push(error));
page.on("console", (message) => message.type() === "error" && !message.text().startsWith("Failed to load") && faults.push(message.text()));
page.on("request", (request) => request.url().startsWith(url) || request.isNavigationRequest() || faults.push(`a request to ${request.url()}`));

const read = (file) => fs.readFileSync(file, "utf8");
const edit = (file, from, to) => fs.writeFileSync(file, read(file).replace(from, to));
const settings = () => JSON.parse(read(`${process.env.DORK_HOME}/config.json`));
const sees = (text) => page.locator("body").getByText(text).locator("visible=true").first().waitFor();
const button = (name) => page.getByRole("button", { name, exact: true });
const link = (name) => page.getByRole("link", { name }).first();

async function until(what, holds) {
  for (const deadline = Date.now() + 60_000; !(await holds()); await page.waitForTimeout(30)) {
    assert(Date.now() < deadline, `gave up waiting until ${what}`);
  }
}

/** A person reads a card before they answer it. */
async function answer(name) {
  await button(name).first().waitFor();
  await page.waitForTimeout(900);
  await button(name).first().click();
}

async function say(text) {
  await page.locator("#send:enabled, #start").waitFor();
  await page.locator("#message").fill(text);
  await page.keyboard.press("Enter");
}

const stories = {
  async approveAndWatch() {
    await page.goto("/");
    await sees("+Do nightly.");
    await answer("Approve");
    await sees("Nothing needs you");
    await link("Tasks").click();
    await button("Run now").click();
    // The agent's command waits for this file, so what is seen before has been streamed.
    await sees("FIRST-WORDS");
    await sees("At work");
    fs.writeFileSync("go", "");
    await sees("LAST-WORDS <b>not bold</b>");
    await page.locator("#standing").getByText("completed").waitFor();
    assert.equal(await page.getByText("FIRST-WORDS").count(), 1);

    fs.rmSync("go");
    await link("Open the task").click();
    await button("Run now").click();
    await sees("SECOND-RUN");
    await button("Stop").click();
    await page.locator("#standing").getByText("it was cancelled").waitFor();
    await link("Tasks").click();
    await page.getByRole("switch", { name: "nightly is on" }).click();
    await sees("disabled");
    assert.match(read(".agents/skills/nightly/SKILL.md"), /^enabled: false$/m);
  },

  async doubleClickAmongManyTabs() {
    const tabs = [];
    for (let count = 0; count < 8; count++) await tabs[tabs.push(await context.newPage()) - 1].goto("/");
    await page.goto("/");
    const { x, y } = await button("Approve").first().boundingBox();
    // The second click comes as soon as the next card has slid under the pointer.
    await page.evaluate(([x, y]) => {
      document.addEventListener("refreshed", () => {
        if (document.querySelectorAll("article").length === 2) window.second ??= document.elementFromPoint(x, y).closest("button");
        window.isClicked ||= window.second && (window.second.click(), true);
      });
    }, [x + 9, y + 9]);
    await page.mouse.click(x + 9, y + 9);
    await sees("That has only just come here");
    assert.equal(await page.evaluate(() => document.activeElement.id), "main");
    for (const tab of tabs) await until("every tab follows", async () => (await tab.locator("article").count()) === 2);
  },

  async shapeAnAgent() {
    await page.goto("/agents");
    await link("tester").click();
    await page.getByRole("slider", { name: "Verbosity" }).focus();
    await page.keyboard.press("ArrowRight");
    await page.keyboard.press("ArrowRight");
    await until("the slider is in agent.json", () => JSON.parse(read(".dork/agent.json")).traits?.verbosity === 5);
    await page.locator(".sliders").getByText("Yapper").waitFor();

    const [instructions, boundaries] = ["Instructions", "Boundaries"].map((name) => page.getByRole("textbox", { name }));
    await page.getByText("Preview what tester will see").click();
    await instructions.fill("Write a migration 🙂");
    await sees(/^19 \/ \d+$/);
    await page.locator("#prompt").getByText("Write a migration").waitFor();
    assert.doesNotMatch(read(".dork/SOUL.md"), /migration/);
    // A preset rewrites SOUL.md's summary, and the draft can be saved all the same.
    await button("reviewer").click();
    await page.locator(".sliders").getByText("Paranoid").waitFor();
    await page.locator("#instructions").getByRole("button", { name: "Save" }).click();
    await until("it is saved", () => /Paranoid[^]*Write a migration/.test(read(".dork/SOUL.md")));

    await boundaries.fill("Mine.");
    fs.writeFileSync(".dork/NOPE.md", "Theirs.\n");
    await page.locator("#boundaries").getByRole("button", { name: "Save" }).click();
    await sees("has changed since you loaded it");
    assert.deepEqual([read(".dork/NOPE.md"), await boundaries.inputValue()], ["Theirs.\n", "Mine."]);
    await button("Drop my edit, and load theirs").click();
    await until("theirs is shown", async () => (await boundaries.inputValue()).startsWith("Theirs."));

    await boundaries.fill("Mine again.");
    fs.writeFileSync(".dork/NOPE.md", "\uFEFFTheirs\r\nagain.\r\n");
    await page.locator("#boundaries").getByRole("button", { name: "Save" }).click();
    await page.getByRole("alert").getByText("Theirs again.").waitFor();
    await button("Save mine over it").click();
    await until("mine is saved as theirs was", () => read(".dork/NOPE.md") === "\uFEFFMine again.\r\n");

    await instructions.fill("Half a thought");
    edit(".dork/agent.json", "{", "{{");
    await sees("Mend the file");
    edit(".dork/agent.json", "{{", "{");
    await until("the draft is back", async () => (await instructions.inputValue()) === "Half a thought");
  },

  async followAnEdit() {
    await page.goto("/tasks");
    await page.evaluate(() => (window.isSamePage = true));
    await sees("03:00");
    edit(".agents/skills/nightly/SKILL.md", "0 3", "30 4");
    await sees("04:30");
    assert(await page.evaluate(() => window.isSamePage));

    await page.keyboard.press("Control+k");
    await page.keyboard.type("stat");
    await page.keyboard.press("Enter");
    await sees("Every file loads");
    edit(".agents/skills/nightly/SKILL.md", "30 4", "<img src=x> 4");
    await page.locator("mark").getByText("<img src=x>").waitFor();

    await page.keyboard.press("Control+Shift+L");
    await page.getByRole("switch", { name: "Warm agents" }).click();
    await until("it is saved", () => settings().runtimes.claudeCode.persistentSession === false);
    await page.goto("/settings");
    await sees("environment DORKOS_PORT wins over config.json");
    await page.getByLabel("Retention count", { exact: true }).fill("7");
    await page.keyboard.press("Enter");
    await until("it is saved", () => settings().scheduler?.retentionCount === 7);
    await page.goto("/settings/runtimes");
    await page.locator('[id="runtimes.defaultTrustStop-value"]').selectOption("autonomy");
    await button("I understand").click();
    await sees("New chats start at Full autonomy");
    await page.getByLabel("The account’s name").fill("Acme");
    await page.getByLabel("The account’s folder").fill("/accounts/acme");
    await button("Add").click();
    await sees("/accounts/acme");
    assert.deepEqual(settings().runtimes.claudeCode.accounts, [{ label: "Acme", path: "/accounts/acme" }]);
    await button("Remove").click();
    await until("it is gone", () => settings().runtimes.claudeCode.accounts.length === 0);
  },

  async chat() {
    await page.goto("/chat");
    await link("tester").click();
    await sees("Account: ANTHROPIC_API_KEY");
    const attach = (name, content) => page.locator("[type=file]").setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from(content) });
    await attach("huge.txt", "x".repeat(11 << 20));
    await sees("huge.txt is larger than 10 MiB");
    for (const name of ["first.txt", "wrong.txt", "my notes.txt"]) await attach(name, "NOTES");
    await button("Remove wrong.txt").click();
    await say("Make a file");
    await sees("Bash: touch made");
    assert(!fs.existsSync("made"));
    await answer("Allow");
    await sees("I made it.");
    assert(fs.existsSync("made"));
    assert.equal(read((await page.locator(".said").innerText()).split("\n").at(-1)), "NOTES");
    assert.deepEqual((await page.locator(".said").innerText()).match(/\w+\.txt/g), ["first.txt", "my_notes.txt"]);

    // A question follows the person to Needs you, and an answer there is the chat's too.
    await say("And another");
    await sees("Bash: touch other");
    const chat = page.url();
    await link("Needs you").click();
    await answer("Deny");
    await sees("Nothing needs you");
    await page.goto(chat);
    await sees("Then I will not.");
    assert(!fs.existsSync("other"));

    await page.locator("#send:enabled").waitFor();
    const autonomy = page.getByRole("radio", { name: "Full autonomy" });
    await autonomy.click();
    await button("Cancel").click();
    await until("the dial is back", () => page.getByRole("radio", { name: "Ask" }).isChecked());
    await autonomy.click();
    const saved = page.waitForResponse((response) => response.url().endsWith("/trust") && response.ok());
    await button("I understand").click();
    await saved;
    await say("Go ahead");
    await sees("Nobody was asked.");
    assert(fs.existsSync("unasked"));
    assert.equal(settings().ui, undefined, "a confirmation for once was recorded");
  },

  async signInAndOut() {
    const enter = async (password) => {
      await page.getByLabel("Email").fill("owner@example.com");
      await page.getByLabel("Password").fill(password);
      await page.keyboard.press("Enter");
    };
    await page.goto("/settings/security");
    await enter("a long password");
    await sees("owner@example.com is the owner");
    await page.getByLabel("The key’s name").fill("script");
    await button("Create a key").click();
    await sees(/^dork_[0-9a-f]{64}$/);

    // Another tab that is open loses its live view as well.
    const other = await context.newPage();
    await other.goto("/agents");
    await other.getByRole("link", { name: "tester" }).click();
    await other.getByRole("textbox", { name: "Instructions" }).fill("Half a thought");
    await page.bringToFront();
    await button("Sign out").click();
    await button("Sign in").waitFor();
    await other.bringToFront();
    await other.getByRole("button", { name: "Sign in" }).waitFor();

    await page.bringToFront();
    await page.goto("/tasks");
    await enter("a wrong password");
    await sees("the password is wrong");
    await enter("a long password");
    await page.getByRole("heading", { name: "Tasks", exact: true }).waitFor();
    await other.reload();
    await until("the draft is back", async () => (await other.getByRole("textbox", { name: "Instructions" }).inputValue()) === "Half a thought");
  },

  async sounds() {
    await page.addInitScript(() => {
      window.notes = [];
      const start = OscillatorNode.prototype.start;
      OscillatorNode.prototype.start = function (at) {
        window.notes.push(this.frequency.value);
        start.call(this, at);
      };
    });
    const notes = () => page.evaluate(() => window.notes.join(" "));
    const listening = page.waitForResponse(/events/);
    await page.goto("/");
    await listening;
    await page.getByRole("heading", { name: "Nothing needs you" }).click();
    await page.waitForTimeout(500);
    edit(".agents/skills/nightly/SKILL.md", "Do nightly.", "Do more.");
    await until("it knocks", async () => (await notes()) === "190 170");
    await button("No thanks").click();
    await until("the card is done", () => settings().notifications?.browserPermissionPrimerDismissed);
    await answer("Approve");
    await until("it chimes", async () => (await notes()) === "190 170 660 990");

    await page.goto("/settings/notifications");
    await page.locator("main").getByRole("switch", { name: "Knock" }).click();
    await sees("Saved.");
    edit(".agents/skills/nightly/SKILL.md", "Do more.", "Do less.");
    await page.locator(".count").waitFor();
    assert.deepEqual([await notes(), await page.locator("#primer").isVisible()], ["", false]);

    const devtools = await context.newCDPSession(page);
    const { installabilityErrors } = await devtools.send("Page.getInstallabilityErrors");
    assert.deepEqual(installabilityErrors.filter(({ errorId }) => errorId !== "in-incognito"), []);

    // What the push service would hand the browser reaches the real service worker.
    await context.grantPermissions(["notifications"]);
    const registered = new Promise((resolve) => devtools.on("ServiceWorker.workerRegistrationUpdated", ({ registrations: [one] }) => one && resolve(one)));
    await devtools.send("ServiceWorker.enable");
    await page.evaluate(async () => void (await (await import("/bell.js")).worker()));
    const data = JSON.stringify({ title: "dorkos needs you", body: "PUSHED", quiet: false });
    await devtools.send("ServiceWorker.deliverPushMessage", { origin: url, registrationId: (await registered).registrationId, data });
    const shown = () => page.evaluate(async () => (await (await navigator.serviceWorker.ready).getNotifications()).map(({ body }) => body).join());
    await until("the push is shown", async () => (await shown()) === "PUSHED");
  },

  async reviewAnItem() {
    await page.goto("/flow");
    await page.getByLabel("A new item’s title").fill("Another <i>idea</i>");
    await button("Add").click();
    await page.locator("#stage-capture").getByText("Another <i>idea</i>").waitFor();
    await link("Needs you").click();
    await page.getByLabel("Your answer").fill("Use UTC.");
    await button("Answer").click();
    await page.getByLabel("Your answer").waitFor({ state: "detached" });
    await link("Review it").click();
    await sees("+export const retries = 3;");
    await answer("Approve and merge");
    await until("it is merged", () => fs.existsSync("retry.js"));
    await page.locator(".badge").getByText("merged").waitFor();
  },

  async talkInARoom() {
    await page.goto("/rooms");
    await page.getByLabel("Name").fill("launch");
    await page.getByLabel("@tester").check();
    await button("Create").click();
    await link("Conventions and files").click();
    await page.getByRole("textbox").fill("Ship on Fridays é");
    await sees(/^18 \/ \d+ bytes$/);
    await button("Save").click();
    await sees("Saved.");

    await link("Posts").click();
    await say("Nobody in particular");
    await sees("It addresses no agent");
    await page.locator("[type=file]").setInputFiles({ name: "plan.html", mimeType: "text/html", buffer: Buffer.from("<script>PLAN</script>") });
    await button("@tester").click();
    await page.keyboard.type("write it <b>down</b>");
    await page.keyboard.press("Enter");
    await page.locator(".post").getByText("@tester write it <b>down</b>").waitFor();
    await sees("+THE-CONTENT");
    await answer("Allow");
    await page.locator(".post").getByText("It is written.").waitFor();
    assert.equal(read("notes.txt"), "THE-CONTENT\n");
    const [download] = await Promise.all([page.waitForEvent("download"), link("plan.html").click()]);
    assert.deepEqual([download.suggestedFilename(), read(await download.path())], ["plan.html", "<script>PLAN</script>"]);

    const declared = () => JSON.parse(read(`${process.env.DORK_HOME}/rooms/launch/room.json`));
    await link("Members").click();
    await page.getByLabel("When tester answers").selectOption("always");
    await until("the mode is saved", () => declared().members[0].mode === "always");
    await page.getByLabel("Turns in a row").fill("0");
    await button("Save").click();
    await until("the limit is saved", () => declared().limits?.maxAgentDepth === 0);
    await link("Posts").click();
    await say("Anyone?");
    await sees("automatic replies are off");
    await link("Conventions and files").click();
    await button("Give this room files").click();
    await button("Go ahead").click();
    await sees("1 file at");
  },

  async growTheTeam() {
    await page.goto("/agents");
    await link("Discover").click();
    await button("Find agents").click();
    await page.locator("li", { hasText: "shop" }).getByRole("button", { name: "Register" }).click();
    await sees("Registered.");
    await link("Mesh").click();
    await page.getByLabel("From").selectOption("shop");
    await page.getByLabel(/^to/).selectOption("dorkbot");
    await button("Deny").click();
    await page.locator("#reach-shop").getByText("Can message nobody").waitFor();

    await link("Relay").click();
    await page.getByText("A webhook").click();
    await page.getByLabel("requests to dorkos").fill("short");
    await button("Add").click();
    await sees("16 characters");
    await page.getByLabel("requests to dorkos").fill("a secret that is long enough");
    await button("Add").click();
    await page.getByLabel("Agent", { exact: true }).selectOption({ label: "shop" });
    await button("Bind").click();
    await sees("webhook-shop");
    assert(!(await page.content()).includes("long enough"));
  },

  async connectAnApp() {
    const account = () => JSON.parse(read(`${process.env.DORK_HOME}/connections/notes.json`));
    await page.goto("/chat");
    await link("tester").click();
    await say("What is on my list?");
    await sees("To <b>find</b> your list.");
    await link("Connect one").click();
    await button("Connect Notes").click();
    await sees('reads "read_notes"');
    await answer("Approve");
    await page.getByRole("combobox", { name: "Access of dorkbot" }).selectOption("write");
    await until("it is in the file", () => account().grants[0]?.level === "write");
    await page.getByRole("radio", { name: "Read", exact: true }).check();
    await answer("Allow");
    await until("the asker has Read", () => account().grants.some(({ agent, level }) => agent === "tester" && level === "read"));

    await page.goto("/");
    await sees("It has no use for it.");
    assert.equal(account().grants.length, 1);
    await answer("Undo");
    await sees("dorkbot has its access to notes back");
    await page.goto("/chat/1");
    await sees("That is settled.");
    await page.getByText("Apps in this chat").click();
    await page.getByRole("switch", { name: "notes in this chat" }).click();
    await until("it is off", async () => (await (await fetch(`${url}/api/activity`)).text()).includes("switched off in chat 1"));

    await page.goto("/connections/notes");
    await page.locator("#grant-tester summary").click();
    await page.locator("#grant-tester").getByRole("checkbox", { name: "delete_note" }).check();
    await until("it has an exact action", () => account().grants.some(({ actions }) => actions?.[0] === "delete_note"));
    await page.getByText("More", { exact: true }).click();
    await button("Disconnect").click();
    await button("Go ahead").click();
    await button("Remove from the list").click();
    await sees("No app is connected");
  },

  async useAnExtension() {
    const folder = fs.realpathSync(`${process.env.DORK_HOME}/extensions/decisions`);
    const runsThere = (pid) => fs.existsSync(`/proc/${pid}/cwd/server.mjs`) && fs.readlinkSync(`/proc/${pid}/cwd`) === folder;
    const isRunning = () => fs.readdirSync("/proc").some((pid) => /^\d+$/.test(pid) && runsThere(pid));
    const [frame, pinned] = [page.frameLocator("iframe"), page.locator("#frame a.pinned")];
    await page.goto("/apps");
    await sees("Needs your OK");
    await page.goto("/settings/extensions");
    assert(!isRunning() && (await page.getByRole("switch", { name: "Decisions is on" }).count()) === 0);
    await page.getByText("Review", { exact: true }).click();
    await answer("Allow it to run");
    await page.getByRole("link", { name: "Open", exact: true }).click();
    await frame.getByText("Nothing has been decided yet.").waitFor();
    await frame.getByLabel("What was decided").fill("Ship <b>on</b> Fridays");
    await frame.getByLabel("Why").fill("Nobody minds");
    // The console follows a change around the frame, and leaves what is typed in it.
    await button("Pin Decisions").click();
    await pinned.waitFor();
    await frame.getByRole("button", { name: "Record" }).click();
    await frame.getByText("Ship <b>on</b> Fridays").waitFor();

    const tried = await page.frames()[1].evaluate(async (url) => {
      const works = (act) => Promise.resolve().then(act).then(() => true, () => false);
      const change = () => fetch(`${url}/api/settings/logging.level`, { method: "PUT", body: '{"value": "debug"}' });
      return Promise.all([() => parent.document.title, () => document.cookie, () => localStorage.length, change].map(works));
    }, url);
    assert.deepEqual([tried, settings().logging], [[false, false, false, false], undefined]);
    await until("the browser has refused it", () => faults.length > 0);
    await page.waitForTimeout(300);
    assert(faults.splice(0).every((fault) => /Content Security Policy/.test(fault)));
    await button("Search").click();
    await page.getByRole("combobox", { name: "Go to" }).fill("decis");
    await page.locator("#hits").getByText("Decisions settings").waitFor();
    await page.keyboard.press("Escape");

    edit(`${folder}/page/page.js`, "decided yet", "settled yet");
    await sees('paused, since "page/page.js" has changed');
    await page.locator(".diff .added").getByText("settled yet").waitFor();
    await until("it has ended", () => !isRunning());
    await pinned.getByRole("img", { name: "Needs your OK" }).click();
    await answer("Approve");
    await page.locator('#frame a.pinned[href="/apps/decisions"]').click();
    await frame.getByText("Ship <b>on</b> Fridays").waitFor();
    assert(isRunning());

    await page.getByRole("main").getByRole("link", { name: "Settings" }).click();
    await button("Stop it").click();
    await page.locator(".badge").getByText("Stopped").waitFor();
    await until("it has ended", () => !isRunning());
    assert.deepEqual(settings().extensions, { approvedToRun: [], enabled: ["decisions"], pinned: ["decisions"] });
  },

  async everyPage() {
    await page.goto("/chat");
    await link("tester").click();
    await say("The upload test fails now and then. Can you find out why?");
    await button("Allow").waitFor();
    const hrefOf = async (from, name, start) => (await page.goto(from)) && page.locator(`main a[href^="${start}"]`, { hasText: name }).first().getAttribute("href");
    const pages = {
      conversation: page.url(), needs: "/", status: "/status", tasks: "/tasks", flow: "/flow", agents: "/agents", chat: "/chat", relay: "/relay", activity: "/activity",
      connections: "/connections", offers: "/connections?all=1", apps: "/apps", app: "/apps/decisions", extension: "/settings/extensions?open=notes", connection: "/connections/work", mesh: "/mesh", discover: "/discover", rooms: "/rooms", room: "/rooms/team", members: "/rooms/team/members", conventions: "/rooms/team/files",
      task: await hrefOf("/tasks", "audit", "/tasks/"), run: await hrefOf("/tasks", "audit", "/runs/"),
      item: await hrefOf("/", "Review it", "/flow/"), agent: await hrefOf("/agents", "tester", "/agents/"),
      ...Object.fromEntries(["general", "runtimes", "rooms", "notifications", "security", "extensions", "privacy", "experiments"].map((tab) => [`settings-${tab}`, `/settings/${tab}`])),
      missing: "/nowhere",
    };
    const look = async (name) => {
      for (const [width, height, colorScheme] of [[1280, 800, "light"], [390, 800, "dark"]]) {
        await page.setViewportSize({ width, height });
        await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
        if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}.png`, fullPage: true });
        if ((await page.evaluate(() => document.documentElement.scrollWidth)) > width) faults.push(`${name} is wider than ${width}`);
        await page.evaluate(require("axe-core").source);
        const { violations } = await page.evaluate(() => window.axe.run({ runOnly: ["wcag2a", "wcag2aa"], preload: false, iframes: false }));
        faults.push(...violations.map(({ id, nodes }) => `${name} at ${width}: ${id} in ${nodes[0].html}`));
      }
    };
    await page.evaluate(() => fetch("/api/mesh/search", { method: "POST" }));
    await page.evaluate(() => fetch("/api/rooms/team/posts", { method: "POST", body: '{"text": "@tester what is left before Friday?"}' }));
    await until("the room has an answer", async () => (await (await fetch(`${url}/api/rooms/team/posts`)).json()).length === 2);
    await button("No thanks").click();
    for (const [name, href] of Object.entries(pages)) {
      await page.goto(href);
      if (name === "connection") await page.getByText("More", { exact: true }).click();
      await look(name);
    }
    await page.goto("/tasks");
    for (const [name, keys] of [["palette", "Control+k"], ["control", "Control+Shift+L"]]) {
      await page.keyboard.press(keys);
      await look(name);
      await page.keyboard.press("Escape");
    }
    await page.evaluate(() => fetch("/api/settings/auth.enabled", { method: "PUT", body: '{"value": true}' }));
    await button("Create the owner").waitFor();
    await look("login");
  },

  async openApi() {
    const { Validator } = await import(require.resolve("@seriousme/openapi-schema-validator"));
    const validator = new Validator();
    assert.deepEqual(await validator.validate(await (await fetch(`${url}/api/openapi.json`)).json()), { valid: true });
    const { paths } = validator.resolveRefs();
    const ajv = new (require("ajv/dist/2020"))({ strict: false, validateFormats: false });
    const plain = Object.keys(paths).filter((path) => paths[path].get && !/\{|events/.test(path));
    assert(plain.length > 10);
    for (const path of plain) {
      const { schema } = paths[path].get.responses[200].content["application/json"];
      assert(ajv.validate(schema, await (await fetch(url + path)).json()), `${path}: ${ajv.errorsText()}`);
    }
  },
};

try {
  await stories[story]();
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(error, faults, `\nThe page says:\n${await page.locator("body").innerText()}`);
  process.exitCode = 1;
}
await browser.close();
