// Makes a node equal to a fresh one. Only what differs changes, so focus, scroll, typed text and
// open details survive.
export function patch(old, fresh) {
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
