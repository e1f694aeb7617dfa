// Updates change only the nodes that differ, which keeps the reader's scroll, selection and focus.

const keyOf = node => node.id || node.dataset?.key || "";
const isTwin = (a, b) => a.nodeName === b.nodeName && keyOf(a) === keyOf(b);

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

function morphChildren(old, fresh) {
  const keys = new Set([...fresh.children].map(keyOf));
  for (const child of [...old.children]) if (keyOf(child) && !keys.has(keyOf(child))) child.remove();
  let next = old.firstChild;
  for (const node of [...fresh.childNodes]) {
    // A key is sought among all that follow, and any other element only past text.
    const skips = other => keyOf(node) || node instanceof Element && other instanceof Text;
    let twin = next;
    while (twin && !isTwin(twin, node)) twin = skips(twin) ? twin.nextSibling : null;
    if (!twin) {
      old.insertBefore(node, next);
      continue;
    }
    while (next !== twin) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    next = twin.nextSibling;
    if (twin instanceof Text) morphText(twin, node.data);
    else if (!twin.isEqualNode(node)) morphElement(twin, node);
  }
  while (next && old.lastChild !== next) old.lastChild.remove();
  next?.remove();
}

function morphElement(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue; // the first two are the reader's doing
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphText(node, text) {
  const old = node.data, most = Math.min(old.length, text.length);
  if (old === text) return;
  let start = 0, end = 0;
  while (start < most && old[start] === text[start]) start++;
  while (start + end < most && old.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}
