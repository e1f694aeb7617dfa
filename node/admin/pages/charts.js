// A chart of rounds gives its values at the round under the pointer, or at the one that the arrow keys reach.

const picked = new Map(); // the round, by a chart's element
const stopsOf = chart => JSON.parse(chart.dataset.stops);

function showStop(chart, stop, marked) {
  const cursor = chart.querySelector(".cursor");
  for (const end of ["x1", "x2"]) marked ? cursor.setAttribute(end, stop.at) : cursor.removeAttribute(end);
  chart.setAttribute("aria-valuenow", stop.round);
  chart.setAttribute("aria-valuetext", stop.text);
  morphText(chart.parentNode.querySelector(".readout").firstChild, stop.text);
}

function pick(chart, stop) {
  picked.set(chart, stop.round);
  showStop(chart, stop, true);
}

function keepPicks() {
  for (const [chart, round] of picked) {
    const stop = chart.isConnected && stopsOf(chart).find(stop => stop.round === round);
    stop ? pick(chart, stop) : picked.delete(chart);
  }
}

function onChart(type, handle) {
  addEventListener(type, event => {
    const chart = event.target.closest?.("[data-stops]");
    if (chart) handle(chart, event);
  });
}

function dropPick(chart) {
  picked.delete(chart);
  showStop(chart, stopsOf(chart).find(stop => stop.round === Number(chart.dataset.newest)), false);
}

function pickAtPointer(chart, event) {
  const {x} = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
  pick(chart, stopsOf(chart).reduce((a, b) => Math.abs(b.at - x) < Math.abs(a.at - x) ? b : a));
}

onChart("pointermove", pickAtPointer);
onChart("pointerdown", pickAtPointer);
onChart("pointerout", (chart, event) => chart.contains(event.relatedTarget) || chart === document.activeElement || dropPick(chart));
onChart("focusout", dropPick);
onChart("keydown", (chart, event) => {
  const step = {ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity}[event.key];
  if (!step || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const stops = stopsOf(chart), at = stops.findIndex(stop => stop.round === Number(chart.getAttribute("aria-valuenow")));
  pick(chart, stops[Math.max(0, Math.min(stops.length - 1, at + step))]);
});
