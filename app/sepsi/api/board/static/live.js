// Keeps a page current in place, and says so when it cannot.
import { patch } from "./patch.js";
import { soundForLoss, soundForNewAlerts } from "./sound.js";

const REFRESH_MS = 10_000;
const TIMEOUT_MS = 8_000;
const MOVED_MS = 800;
const CHANGED_MS = 2_000;
let updatedAt = Date.now();
let refreshing = false;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const isTyped = (input) => input.value !== input.defaultValue;
const typedIn = (within) => all("form[method=post] input:not([type=hidden])", within).find(isTyped);

// A tap that was on its way was aimed at what the page showed before.
function ignoreTaps(element, duration) {
  element.animate({ pointerEvents: ["none", "none"] }, duration);
}

// An answer is to the alert as its reader saw it. So a change is announced, and a form that is in
// use keeps the version that it had, which makes the server show the change and ask again.
function noteChanges(page) {
  for (const shown of all("[data-version]")) {
    const fresh = page.getElementById(shown.id);
    if (!fresh) continue;
    const changed = fresh.dataset.version !== shown.dataset.version;
    if (!changed && shown.querySelector(".changed").hidden) continue;
    fresh.querySelector(".changed").hidden = false;
    const forms = shown.querySelector("[data-forms]");
    if (!forms) continue;
    if (typedIn(forms) || forms.contains(document.activeElement)) {
      fresh.querySelector("[data-forms]")?.replaceWith(forms.cloneNode(true));
    }
    if (changed) ignoreTaps(forms, CHANGED_MS);
  }
}

function show(page) {
  const focused = document.activeElement;
  const place = (element) => `${element.getBoundingClientRect().x} ${element.getBoundingClientRect().y}`;
  const controls = "main :is(a, button, summary)";
  const before = new Map(all(controls).map((each) => [each, place(each)]));
  const outage = "#feed-problem.danger";
  if (page.querySelector(outage) && !document.querySelector(outage)) soundForLoss();
  noteChanges(page);
  for (const region of all("[data-live]")) patch(region, page.getElementById(region.id));
  for (const moved of all(controls).filter((each) => before.get(each) !== place(each))) {
    ignoreTaps(moved, MOVED_MS);
  }
  document.title = page.title;
  if (document.activeElement !== focused) {
    (focused.isConnected ? focused : document.getElementById(focused.id))?.focus({ preventScroll: true });
  }
  soundForNewAlerts();
}

function setLost(lost) {
  const seconds = Math.round((Date.now() - updatedAt) / 1000);
  const banner = document.getElementById("lost");
  document.getElementById("lost-for").textContent =
    seconds < 120 ? `${seconds} seconds` : `${Math.floor(seconds / 60)} minutes`;
  if (lost && banner.hidden) soundForLoss();
  if (lost && !document.title.startsWith("⚠")) document.title = `⚠ ${document.title}`;
  banner.hidden = !lost;
  document.body.classList.toggle("lost", lost);
}

// The server keeps a draft without acting on it, and gives it back after the next sign-in.
function signInAgain(address) {
  const form = typedIn(document)?.form;
  if (!form) return location.assign(address);
  form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "draft", value: 1 }));
  form.submit();
}

// The page as it is now, or else the address of the sign-in. Throws if the service gives no answer.
export async function fetchPage() {
  const headers = { "Sepsi-Refresh": "1" }; // the audit trail takes any other request for a visit
  const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.redirected) return { elsewhere: response.url };
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // A proxy's error page is a loss of service. Our own 404 says that the stay has gone.
  if (response.status >= 500 || !page.getElementById("lost")) throw new Error("no answer");
  return { page };
}

async function refresh(isLeaving) {
  if (refreshing || isLeaving()) return;
  refreshing = true;
  if (Date.now() - updatedAt > 3 * REFRESH_MS && !document.hidden) setLost(true); // the device slept
  try {
    const { page, elsewhere } = await fetchPage();
    if (elsewhere) return await soundForLoss().finally(() => signInAgain(elsewhere));
    if (isLeaving()) return;
    // Another kind of page has other style sheets.
    if (page.getElementById("main").className !== document.getElementById("main").className) {
      return location.reload();
    }
    show(page);
    updatedAt = Date.now();
    setLost(false);
  } catch {
    setLost(true);
  } finally {
    refreshing = false;
  }
}

export function keepCurrent(isLeaving) {
  const again = () => refresh(isLeaving);
  setInterval(again, REFRESH_MS);
  document.addEventListener("visibilitychange", () => document.hidden || again());
  addEventListener("online", again);
  addEventListener("pageshow", (event) => event.persisted && again());
  soundForNewAlerts();
}
