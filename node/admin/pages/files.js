// Images go to the node for a prediction, and the report and the model come from it.

const element = (name, textContent = "") => Object.assign(document.createElement(name), {textContent});

let trying = new AbortController();
function forgetImages() {
  trying.abort();
  trying = new AbortController();
  byId("explained").replaceChildren();
}

// Each answer goes into the card that was made for its own file, so a late one can never appear under another name.
async function tryImages(files) {
  if (files.length === 0 || byId("try").hidden) return;
  forgetImages();
  const {signal} = trying, limit = Number(byId("file").dataset.limit);
  const answers = files.map(file => {
    const card = byId("explained").appendChild(element("article"));
    card.append(element("h3", file.name), element("p", "Working…"));
    return card.lastChild;
  });
  byId("try").scrollIntoView({block: "nearest"});
  for (const [i, file] of files.entries()) {
    try {
      if (file.size > limit) throw new Error(`that file is over ${limit >> 20} MiB; choose a smaller one, or use 'consilium explain'`);
      answers[i].replaceWith(parse(await askText("explain", shown().study, {method: "POST", body: file, signal})));
    } catch (error) {
      if (signal.aborted) return;
      answers[i].textContent = `⚠ ${file.name}: ${error.name === "Error" ? error.message : "it could not be sent; it may be a folder, or the node may have stopped"}`;
    }
  }
}

byId("file").addEventListener("change", ({target}) => {
  tryImages([...target.files]);
  target.value = ""; // or the same file would raise no event again
});
addEventListener("dragover", event => event.preventDefault());
addEventListener("drop", event => {
  event.preventDefault();
  tryImages([...event.dataTransfer.files]);
});

// A plain link could not send the token.
addEventListener("click", async ({target: button}) => {
  if (!button.dataset?.fetch || button.ariaBusy) return;
  const {fetch: part, name} = button.dataset;
  button.ariaBusy = "true";
  try {
    const href = URL.createObjectURL(await (await ask(part, shown().study)).blob());
    Object.assign(element("a"), {href, download: name}).click();
    setTimeout(() => URL.revokeObjectURL(href), lastChance);
  } catch (error) {
    alert(`${name} was not saved: ${error.message}`);
  }
  button.ariaBusy = null;
});
