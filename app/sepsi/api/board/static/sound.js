// On a screen that has asked for it: a sound when an alert asks for someone, or when none could.
const ALERT = [660, 880, 1047, 0, 660, 880, 1047]; // hertz; 0 is a rest
const LOSS = [392, 294];
const NOTE_SECONDS = 0.2;
const wanted = () => document.querySelector("[data-chimes]");
let audio = null;
let heard = new Set();

// Browsers keep a page quiet until someone has touched it, which must not go unnoticed.
function start() {
  audio = new AudioContext();
  audio.onstatechange = () => (document.getElementById("muted").hidden = audio.state === "running");
  setTimeout(audio.onstatechange, 500);
  for (const type of ["click", "keydown"]) addEventListener(type, () => audio.resume());
}

function play(notes) {
  notes.forEach((frequency, index) => {
    if (!frequency) return;
    const at = audio.currentTime + index * NOTE_SECONDS;
    const tone = new OscillatorNode(audio, { frequency, type: "triangle" });
    const volume = new GainNode(audio, { gain: 0 });
    volume.gain.setValueAtTime(0, at).linearRampToValueAtTime(0.5, at + 0.02);
    volume.gain.linearRampToValueAtTime(0, at + NOTE_SECONDS);
    tone.connect(volume).connect(audio.destination);
    tone.start(at);
    tone.stop(at + NOTE_SECONDS);
  });
}

export function soundForNewAlerts() {
  if (!wanted()) return;
  if (!audio) start();
  const calls = new Set(wanted().dataset.chimes.split(" ").filter(Boolean));
  // While the browser blocks it, one chime waits; more would all sound at once.
  const isWaiting = audio.state !== "running" && heard.size > 0;
  if (!isWaiting && [...calls].some((call) => !heard.has(call))) play(ALERT);
  heard = calls;
}

// Resolves once it has been heard.
export async function soundForLoss() {
  if (audio?.state !== "running") return;
  play(LOSS);
  await new Promise((resolve) => setTimeout(resolve, 1000 * LOSS.length * NOTE_SECONDS));
}
