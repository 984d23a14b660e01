// One video's score over time. Pointing reads it, and dragging zooms in.
const STEPS_SECONDS = [0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400];
const COLUMNS = 1000;

function timeline(details, values) {
  let [left, right] = [Number(values.left ?? 0), Number(values.right ?? details.length)], dragged = null;
  const place = (at) => (details.timed ? offset(at) : `frame ${Math.round(at)}`);
  const clock = (at) => wallClock.format(Math.round(details.origin + at) * 1000);
  const x = (at) => (COLUMNS * (at - left)) / (right - left);
  const chart = svg("svg", { class: "timeline", viewBox: `0 -1 ${COLUMNS} 110`, preserveAspectRatio: "none", role: "img", "aria-label": "Score over time" });
  const axis = html("div", { class: "axis quiet small" }), reading = html("output", {}, "Point to read, drag to zoom.");
  const cursor = svg("rect", { class: "cursor", y: 0, height: 100, width: 0 });

  // The highest score around a place, so that a short event shows at any zoom.
  function highest(from, to) {
    const [first, last] = [from, to].map((at) => (at / details.length) * details.curve.length);
    return details.curve.slice(Math.min(Math.floor(first), details.curve.length - 1), Math.max(Math.floor(first) + 1, Math.ceil(last))).reduce((a, b) => Math.max(a, b), 0);
  }

  function draw() {
    const step = (right - left) / COLUMNS, level = 100 - 100 * data.threshold;
    const points = Array.from({ length: COLUMNS + 1 }, (_, column) => `${column},${100 - highest(left + column * step, left + (column + 1) * step)}`);
    const band = (name, from, to, y, height) => to > left && from < right && svg("rect", { class: name, x: x(from), width: Math.max(2, x(to) - x(from)), y, height });
    chart.replaceChildren(...[
      svg("rect", { class: "plot", width: COLUMNS, height: 100 }),
      ...details.events.map((event) => band("event", event.from, event.to, 0, 100)),
      ...details.labels.map(([from, to, missed]) => band(missed ? "truth missed" : "truth", from, to, 103, 5)),
      svg("line", { class: "threshold", x2: COLUMNS, y1: level, y2: level }),
      svg("polyline", { class: "trace", points: points.join(" ") }), cursor,
    ].filter(Boolean));
    const label = (at, name) => html("span", { class: name, style: `left: ${x(at) / 10}%` }, place(at), details.origin && html("br", {}), details.origin && clock(at).slice(11));
    const gap = STEPS_SECONDS.find((each) => each > (right - left) / 6) ?? right - left, ticks = [];
    for (let at = Math.ceil(left / gap) * gap; at < right; at += gap) if (x(at) > 130 && x(at) < 870) ticks.push(label(at, "tick"));
    axis.replaceChildren(label(left, "first"), ...ticks, label(right, "last"));
  }

  function zoom(from, to) {
    const width = Math.min(Math.max(to - from, details.timed ? 1 : 10), details.length);
    left = Math.min(Math.max(0, (from + to - width) / 2), details.length - width);
    right = left + width;
    setAddress(width < details.length ? { left: left.toFixed(2), right: right.toFixed(2) } : { left: null, right: null });
    draw();
  }

  function pointed(event) {
    const box = chart.getBoundingClientRect();
    return left + (right - left) * Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
  }
  chart.onpointerdown = (event) => {
    chart.setPointerCapture(event.pointerId);
    dragged = pointed(event);
  };
  chart.onpointermove = (event) => {
    const at = pointed(event), near = (2 * (right - left)) / COLUMNS, start = dragged ?? at;
    fill(cursor, { x: x(Math.min(start, at)), width: Math.max(1, Math.abs(x(at) - x(start))) }, []);
    const score = (highest(Math.max(0, at - near), at + near) / 100).toFixed(2);
    reading.textContent = [details.origin && clock(at), place(at), `score ${score}`].filter(Boolean).join(" · ");
  };
  chart.onpointerup = (event) => {
    const ends = [dragged, pointed(event)].sort((a, b) => a - b);
    if (dragged !== null && x(ends[1]) - x(ends[0]) > 5) zoom(...ends);
    dragged = null;
  };
  chart.onpointercancel = () => { dragged = null; };
  const scaled = (factor) => () => zoom(left - (factor * (right - left)), right + (factor * (right - left)));
  draw();
  const figure = html("figure", {},
    html("figcaption", { class: "quiet legend" }, html("span", {}, `Score from 0 to 1, dashed at ${data.threshold}`), html("span", { class: "incident" }, "events"),
      details.labels.length && html("span", { class: "footage" }, "annotated"), details.labels.some((each) => each[2]) && html("span", { class: "missed" }, "missed")),
    chart, axis,
    html("div", { class: "line tools" }, reading, html("span", {},
      html("button", { onclick: scaled(-0.25) }, "Zoom in"), html("button", { onclick: scaled(0.5) }, "Zoom out"), html("button", { onclick: () => zoom(0, details.length) }, "Whole video"))));
  return { figure, zoom };
}
