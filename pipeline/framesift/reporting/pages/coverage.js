// For each day and camera, the hours that have footage, and the incidents in them.
const MOST_DAYS = 3000;

// A day with no footage at all is the one that most needs showing.
function allDays() {
  const days = [...new Set(Object.values(data.coverage).flatMap((each) => Object.keys(each.days)))].sort().reverse();
  const count = (Date.parse(days[0]) - Date.parse(days.at(-1))) / 86400e3 + 1;
  return count <= MOST_DAYS ? Array.from({ length: count }, (_, back) => new Date(Date.parse(days[0]) - back * 86400e3).toISOString().slice(0, 10)) : days;
}

function cameraDay(camera, day, incidents) {
  const hours = data.coverage[camera].days[day] ?? Array(24).fill(0), total = hours.reduce((sum, seconds) => sum + seconds);
  const share = (time) => (100 * (Number(time.slice(11, 13)) + Number(time.slice(14, 16)) / 60)) / 24;
  const strip = html("div", { class: "strip" },
    ...hours.map((seconds, hour) => html("i", { title: `${two(hour)}:00, ${seconds ? amount(seconds) : "no footage"}` },
      seconds && html("b", { style: `height: ${Math.max(25, Math.min(100, seconds / 36))}%` }))),
    ...incidents.slice(0, 200).map((each) => html("u", { style: `left: ${each.start.startsWith(day) ? share(each.start) : 0}%`, title: when(each) })));
  const summary = !total ? html("span", { class: "blind" }, "No footage")
    : html("span", {}, `${amount(total)}, `, incidents.length
      ? html("a", { href: address(firstPage, { camera, from: day, to: day }) }, counted(incidents.length, "incident")) : "no incidents");
  return html("div", { class: "camera-day" }, html("span", {}, camera), strip, summary);
}

pages.coverage = () => {
  const dated = Object.keys(data.coverage).filter((name) => Object.keys(data.coverage[name].days).length || !data.coverage[name].undated_videos);
  const undated = Object.entries(data.coverage).filter(([, each]) => each.undated_videos).map(([name, each]) => `${name}: ${each.undated_videos}`);
  byId("undated").textContent = undated.length ? `Videos whose time is unknown are not shown here. ${undated.join(", ")}.` : "";
  paged(byId("days"), byId("more-days"), allDays(), 14, (day) => {
    const that = data.incidents.filter((each) => each.start?.slice(0, 10) <= day && day <= each.end.slice(0, 10));
    const axis = html("div", { class: "line quiet small" }, ...["00", "06", "12", "18", "24"].map((hour) => html("span", {}, hour)));
    return html("div", { class: "panel" }, html("div", { class: "camera-day" }, html("b", {}, `${weekday(day)} ${day}`), axis),
      ...dated.map((camera) => cameraDay(camera, day, that.filter((each) => each.camera === camera))));
  });
};
