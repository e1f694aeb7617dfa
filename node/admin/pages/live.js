// The page asks the node for its state again and again, and says so as soon as that fails.

const pause = 1500, patience = 3500, lastChance = 30000; // milliseconds
const byId = id => document.getElementById(id);
const link = new URLSearchParams(location.search);
const shown = () => byId("round")?.dataset ?? {};

async function ask(part, study, options) {
  const response = await fetch(`/dashboard/${part}?${new URLSearchParams({study})}`, {headers: {Authorization: "Bearer " + link.get("token")}, ...options});
  if (response.status === 401) throw new Error("The node was restarted, and 'consilium status' has its new link.");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const askText = async (...request) => (await ask(...request)).text();

let updated;
function setTrouble(cause) {
  const text = cause ? `⚠ This page is out of date${updated ? " since " + updated.toLocaleTimeString() : ""}. ${cause}` : "";
  if (byId("trouble").textContent !== text) byId("trouble").textContent = text;
  byId("trouble").hidden = !cause;
  document.body.classList.toggle("stale", Boolean(cause));
  document.title = (cause ? "⚠ Out of date · " : "") + (shown().title ?? "Consilium");
}

function showLive(html) {
  const fresh = parse(html), study = shown().study;
  for (const a of fresh.querySelectorAll("a[data-study]")) a.href = "?" + new URLSearchParams({token: link.get("token"), study: a.dataset.study});
  morphChildren(byId("live"), fresh);
  keepPicks();
  if (shown().study !== study) { // what is left is another model's
    forgetImages();
    byId("evidence").replaceChildren();
  }
  byId("try").hidden = shown().explains !== "true";
}

async function refresh() {
  // A frozen node accepts the connection, and never answers.
  const late = setTimeout(setTrouble, patience, "The node does not answer. It may be frozen or overloaded.");
  try {
    showLive(await askText("live", link.get("study") ?? "", {signal: AbortSignal.timeout(lastChance)}));
    if (!shown().frozen) updated = new Date();
    setTrouble(shown().frozen);
    refreshEvidence();
  } catch (error) {
    setTrouble(error.name === "Error" ? error.message : "The node does not answer. If it was restarted, 'consilium status' has a new link.");
  }
  clearTimeout(late);
  setTimeout(refresh, pause);
}

let mapped, mapping;
async function refreshEvidence() {
  const {study, height} = shown(), wanted = `${height} ${study}`;
  if (mapping || mapped === wanted) return;
  mapping = true;
  try {
    const html = await askText("evidence", study, {signal: AbortSignal.timeout(lastChance)});
    if (shown().study === study) morphChildren(byId("evidence"), parse(html));
    mapped = wanted;
  } catch (error) {
    byId("evidence").textContent = "⚠ The heat maps could not be had. " + error.message;
  }
  byId("maps").hidden = !byId("evidence").textContent.trim();
  mapping = false;
}

refresh();
