// What every page does: each form is sent once, menus close, and live pages stay current.
import { fetchPage, keepCurrent } from "./live.js";

const RESEND_AFTER_MS = 15_000; // in case the answer never comes
let sent = null;

function allowSending() {
  sent?.removeAttribute("aria-busy");
  sent = null;
}

// The browser's own error page would take the place of the form, and of what was typed in it.
async function sendIfConnected(form) {
  const connected = await fetchPage().then(() => true, () => false);
  document.getElementById("unsent").hidden = connected;
  if (connected) form.submit();
  else allowSending();
}

// Until the next page arrives, a second click or tap sends nothing, from this form or another.
addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "post") return;
  if (sent) return event.preventDefault();
  sent = event.target;
  sent.setAttribute("aria-busy", "true");
  setTimeout(allowSending, RESEND_AFTER_MS);
  if (sent.id === "sign-out") return; // it needs no database, and so works when no page does
  if (!navigator.onLine || document.querySelector("#lost:not([hidden]), #unsent:not([hidden])")) {
    event.preventDefault();
    sendIfConnected(sent);
  }
});
addEventListener("pageshow", (event) => event.persisted && allowSending());

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(except)) menu.open = false;
  }
}

for (const type of ["click", "focusin"]) addEventListener(type, (event) => closeMenus(event.target));
addEventListener("pagehide", () => closeMenus(null));
addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  event.target.closest(".menu")?.querySelector("summary").focus();
  closeMenus(null);
});

if ("refresh" in document.body.dataset) keepCurrent(() => sent !== null);
