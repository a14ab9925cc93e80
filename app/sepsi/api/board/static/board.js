// Keeps a page current in place, and says so when it cannot.
"use strict";

const REFRESH_MS = 10_000;
const TIMEOUT_MS = 8_000;
let updatedAt = Date.now();
let refreshing = false;

// Changes only what differs, so focus, scroll, typed text and open details survive.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const kind = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const spare = new Map();
  for (const node of old.childNodes) {
    if (!spare.has(kind(node))) spare.set(kind(node), []);
    spare.get(kind(node)).push(node);
  }
  const children = [...fresh.childNodes].map((node) => {
    const match = spare.get(kind(node))?.shift();
    if (match) patch(match, node);
    return match ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

function show(page) {
  const focused = document.activeElement;
  for (const region of document.querySelectorAll("[data-live]")) {
    patch(region, page.getElementById(region.id));
  }
  document.title = page.title;
  if (document.activeElement !== focused) {
    (focused.isConnected ? focused : document.getElementById(focused.id))?.focus({ preventScroll: true });
  }
}

function setLost(lost) {
  const seconds = Math.round((Date.now() - updatedAt) / 1000);
  document.getElementById("lost-for").textContent =
    seconds < 120 ? `${seconds} seconds` : `${Math.floor(seconds / 60)} minutes`;
  document.getElementById("lost").hidden = !lost;
  document.body.classList.toggle("lost", lost);
}

async function refresh() {
  if (refreshing) return;
  refreshing = true;
  if (Date.now() - updatedAt > 3 * REFRESH_MS) setLost(true); // as after the device slept
  try {
    const headers = { "Sepsi-Refresh": "1" }; // the audit trail takes any other request for a visit
    const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.redirected) return location.assign(response.url); // the session has ended
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // A proxy's error page is a loss of service. Our own 404 says that the stay has gone.
    if (response.status >= 500 || !page.getElementById("lost")) throw new Error("no answer");
    show(page);
    updatedAt = Date.now();
    setLost(false);
  } catch {
    setLost(true);
  } finally {
    refreshing = false;
  }
}

if ("refresh" in document.body.dataset) {
  setInterval(refresh, REFRESH_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  addEventListener("online", refresh);
  addEventListener("pageshow", (event) => event.persisted && refresh());
}
