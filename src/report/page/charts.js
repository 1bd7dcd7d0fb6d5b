// A loss and a win by the same factor are equally strong.
function shade(speedup) {
  if (!outcome(speedup)) return "var(--page)";
  const strength = 14 + 46 * Math.min(1, Math.abs(Math.log(speedup)) / Math.log(1.5));
  return `color-mix(in srgb, var(--${outcome(speedup)}) ${strength}%, var(--card))`;
}

// The map's columns: each M if there are few, and else the buckets. `of` gives the column of an M.
function mapColumns(section) {
  const distinct = (values) => [...new Set(values)].sort((a, b) => a - b);
  const ms = distinct(section.problems.map((problem) => problem.m));
  if (ms.length <= 18) return {keys: ms, of: (m) => m, label: String};
  const of = (m) => section.bounds.find((bound) => m <= bound) ?? Infinity;
  const label = (bound) => (bound === Infinity ? `>${section.bounds.at(-1)}` : `≤${bound}`);
  return {keys: distinct(ms.map(of)), of, label};
}

function mapCell(section, problems = []) {
  const values = problems.map((problem) => (section.vendor ? problem.speedup : problem.time)).filter(Boolean);
  const title =
    problems.slice(0, 20)
      .map((problem) => `${shapeText(problem)}: ${
             problem.time ? `${timeText(problem.time)} µs` : problem.note} ${ratioText(problem.speedup)}`)
      .join("\n");
  if (problems.some((problem) => problem.failed)) return html("td", {class: "loss", title}, "failed");
  if (!values.length) return html("td", {class: "faint", title}, problems.length && "–");
  const mean = geometricMean(values);
  const style = `background: ${shade(section.vendor ? mean : 1)}`;
  return html("td", {style, title}, section.vendor ? mean.toFixed(2) : timeText(mean));
}

// A row for each N x K. `choose` is called with the row that the reader picks, and at once with a typical
// one.
function shapeMap(section, choose) {
  const columns = mapColumns(section);
  const layers = [...groupBy(section.problems, (problem) => `${problem.n}×${problem.k}`)];
  const pick = (index) => {
    rows.forEach((row, other) => row.classList.toggle("chosen", other === index));
    choose(...layers[index]);
  };
  const rows = layers.map(([name, problems], index) => {
    const cells = groupBy(problems, (problem) => columns.of(problem.m));
    const heading = html("th", {scope: "row"}, html("button", {}, name));
    return html("tr", {onclick: () => pick(index)}, heading,
      columns.keys.map((key) => mapCell(section, cells.get(key))));
  });
  const most = layers.reduce((count, [, problems]) => Math.max(count, problems.length), 0);
  const fullest = [...layers.keys()].filter((index) => layers[index][1].length === most);
  pick(fullest[fullest.length >> 1]);
  const headings = ["N×K \\ M", ...columns.keys.map(columns.label)].map((text) => html("th", {}, text));
  const table =
    html("table", {class: "map"}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows));
  return html("div", {class: "scroll"}, table);
}

// Maps the values, with a margin, onto the pixels `from`..`to`.
function logScale(values, from, to) {
  const low = values.reduce((a, b) => Math.min(a, b)) / 1.3;
  const high = values.reduce((a, b) => Math.max(a, b)) * 1.3;
  return {
    at: (value) => from + ((to - from) * Math.log(value / low)) / Math.log(high / low),
    holds: (value) => low <= value && value <= high,
    span: high / low,
  };
}

function roundValues(scale) {
  const steps = scale.span > 1000 ? [1] : scale.span > 6 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 6, 8];
  const powers = Array.from({length: 14}, (_, index) => index - 4);
  return powers.flatMap((power) => steps.map((step) => Number(`${step}e${power}`))).filter(scale.holds);
}

function timeChart(section, problems) {
  const series = [
    {style: "floor", mark: "╌", name: "hardware floor", time: (problem) => problem.floor},
    {style: "vendor", mark: "●", name: section.vendor, time: (problem) => problem.vendorTime},
    {style: "ours", mark: "●", name: "best config", time: (problem) => problem.time},
  ].filter((line) => problems.some(line.time));
  if (!series.length) return html("p", {}, "No config of this shape was timed.");

  const [left, right, top, bottom] = [56, 592, 8, 290];
  const x = logScale(problems.map((problem) => problem.m), left, right);
  const y = logScale(series.flatMap((line) => problems.map(line.time)).filter(Boolean), bottom, top);
  const label = (attributes, text) => svg("text", {"text-anchor": "middle", ...attributes}, String(text));
  const bounds = section.bounds.filter(x.holds);
  const axes = [
    roundValues(y).flatMap(
      (time) => [svg("line", {class: "rule", x1: left, x2: right, y1: y.at(time), y2: y.at(time)}),
        label({x: left - 6, y: y.at(time) + 4, "text-anchor": "end"}, time),
  ]),
    bounds.map((m) => svg("line", {class: "bound", x1: x.at(m), x2: x.at(m), y1: top, y2: bottom})),
    (bounds.length ? bounds : [problems[0].m]).map((m) => label({x: x.at(m), y: bottom + 16}, m)),
    label({x: (left + right) / 2, y: bottom + 34}, "M"),
    label({transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)`}, "µs"),
  ];
  const lines = series.map((line) => {
    const points = problems.filter(line.time).map(
      (problem) => ({problem, cx: x.at(problem.m), cy: y.at(line.time(problem))}));
    const dots =
      points.map(({problem, cx, cy}) =>
                   svg("circle", {cx, cy, r: line.style === "floor" || points.length > 40 ? 1.5 : 3.5},
                     svg("title", {}, `${line.name}, M = ${problem.m}: ${timeText(line.time(problem))} µs`)));
    return svg("g", {class: line.style},
      svg("polyline", {points: points.map(({cx, cy}) => `${cx},${cy}`).join(" ")}), dots);
  });
  const legend =
    [...series].reverse().map((line) => html("span", {class: line.style}, `${line.mark} ${line.name}`));
  return html("div", {},
    svg("svg", {viewBox: "0 0 600 330", role: "img", "aria-label": "Time against M"}, axes, lines),
    html("div", {class: "legend"}, legend));
}

function parameterChart(parameters) {
  const worst =
    Math.max(1.1, ...parameters.flatMap((parameter) => parameter.values.map((value) => value.slowdown)));
  const percent = (slowdown) => `+${(100 * (slowdown - 1)).toFixed(0)}%`;
  const row = ({value, slowdown, problems, wins}) => html("tr", {}, html("td", {}, String(value)),
    html("td", {},
      html("div", {class: "bar", style: `width: ${(100 * Math.log(slowdown)) / Math.log(worst)}%`})),
    html("td", {}, percent(slowdown)), html("td", {class: "faint"}, `won ${wins} of ${problems}`));
  return html("div", {class: "parameters"},
    parameters.map(({name, slowdown, values}) => html("div", {},
                     html("h3", {}, name, html("span", {class: "faint"}, `worst value ${percent(slowdown)}`)),
                     html("table", {}, values.map(row)))));
}
