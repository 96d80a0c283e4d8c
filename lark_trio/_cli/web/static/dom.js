// Trees, as tree.py describes them, and making the document look like one. No HTML is parsed.

const drawnFrom = new WeakMap();

/** An attribute that is a function is a handler. What is false or missing is left out. */
export function h(tag, attributes, ...children) {
  return [tag, attributes, ...children.filter(Boolean)];
}

/** It changes only what differs from the last call, so focus and what was typed stay. */
export function patch(parent, trees) {
  const spare = Map.groupBy(parent.childNodes, (node) => kind(drawnFrom.get(node)));
  const nodes = trees.map((tree) => update(spare.get(kind(tree))?.shift() ?? create(tree), tree));
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function kind(tree) {
  return Array.isArray(tree) ? `${tree[0]} ${tree[1].key ?? ""}` : "";
}

function create(tree) {
  return Array.isArray(tree) ? document.createElement(tree[0]) : document.createTextNode("");
}

function update(node, tree) {
  const before = drawnFrom.get(node);
  if (before === tree) return node;
  drawnFrom.set(node, tree);
  if (!Array.isArray(tree)) {
    node.data = tree;
    return node;
  }
  const [, attributes, ...children] = tree;
  const old = before?.[1] ?? {};
  for (const name of Object.keys({ ...old, ...attributes })) {
    const value = attributes[name];
    if (name === "key" || value === old[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (value === undefined || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  patch(node, children);
  return node;
}

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}
