// What every part of the page uses: elements, text for values, addresses and files that load later.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const pages = {};  // Each page's name, and the function that shows it for the parameters in the address.

// Children are appended as nodes or as text, never parsed as markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const two = (value) => String(Math.floor(value)).padStart(2, "0");
const amount = (seconds) => (seconds >= 3600 ? `${(seconds / 3600).toFixed(1)} h` : seconds >= 6 ? `${(seconds / 60).toFixed(1)} min` : `${Math.ceil(seconds)} s`);
const weekday = (day) => new Date(`${day}T12:00Z`).toLocaleDateString("en", { weekday: "short", timeZone: "UTC" });
const wallClock = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium", timeZone: data.zone });

function offset(seconds) {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 36000)}:${two((tenths / 600) % 60)}:${two((tenths / 10) % 60)}.${tenths % 10}`;
}

const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== "")).toString();
const address = (page, values = {}) => `#${page}${query(values) && "?"}${query(values)}`;
const served = (path, values = {}) => (data.token ? `${path}?${query({ ...values, token: data.token })}` : path);
const videoLink = (name, more = {}) => html("a", { href: address("video", { name, ...more }) }, name);
const tag = (text) => text && html("span", { class: `tag ${text.replace(" ", "-")}` }, text);

function route() {
  const [page, values] = location.hash.slice(1).split(/\?(.*)/s);
  return { page, values: Object.fromEntries(new URLSearchParams(values)) };
}

function setAddress(changes) {
  history.replaceState(history.state, "", address(route().page || firstPage, { ...route().values, ...changes }));
}
const firstPage = data.token ? "review" : "events";
const remember = (values) => history.replaceState({ ...history.state, ...values }, "");

// Long lists grow a page at a time, and come back as long as they were.
function paged(list, button, items, size, render) {
  const grow = (count) => {
    list.append(...items.slice(list.childElementCount, count).map(render));
    button.hidden = list.childElementCount >= items.length;
  };
  list.replaceChildren();
  button.onclick = () => {
    remember({ shown: list.childElementCount + size });
    grow(history.state.shown);
  };
  grow(history.state?.shown ?? size);
}

// A page opened from disk may not fetch, but it may load scripts.
const loading = new Map(), waiting = new Map();
const framesift = { loaded: (name, value) => waiting.get(name)(value) };

function load(name) {
  if (!loading.has(name)) {
    loading.set(name, new Promise((resolve) => waiting.set(name, resolve)));
    document.head.append(html("script", { src: served(`${name}.js`) }));
  }
  return loading.get(name);
}
