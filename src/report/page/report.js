const EFFORT_NOTES = {
  unfinished: "unfinished",
  cut_short: "cut short",
  rivals: "nearby winners only"
};

function derive(section) {
  for (const problem of section.problems) {
    problem.speedup = problem.time && problem.vendorTime ? problem.vendorTime / problem.time : undefined;
    problem.failed = !problem.time && problem.effort !== "unfinished";
    problem.winner = section.configs[problem.config] ?? "";
    problem.note = [
      problem.failed && "no config was right",
      EFFORT_NOTES[problem.effort],
      problem.throttled && "throttled",
      problem.shared && "device shared",
    ].filter(Boolean).join(", ");
  }
  section.compared =
    section.problems.filter((problem) => problem.speedup).sort((a, b) => a.speedup - b.speedup);
  section.vendor = [...new Set(section.compared.map((problem) => problem.vendor))].join(", ");
}

function keyFigures({problems, compared, vendor, failures}) {
  const figure = (value, caption, style = "") =>
    html("div", {}, html("b", {class: style}, value), html("p", {}, caption));
  const unsolved = problems.filter((problem) => !problem.time).length;
  const cutShort = problems.filter((problem) => problem.time && problem.effort === "cut_short").length;
  const shortfalls = [
    unsolved && `${countText(unsolved)} without a winner`,
    cutShort && `${countText(cutShort)} cut short`,
  ].filter(Boolean);
  const failed = sum(failures.map((kind) => kind.count));
  const measured = sum(problems.map((problem) => problem.measured));
  const figures = [
    figure(countText(problems.length),
      shortfalls.length ? `problems, ${shortfalls.join(", ")}` : "problems tuned"),
    figure(countText(failed), `of ${counted(measured, "measurement")} failed`, failed ? "loss" : ""),
  ];
  if (vendor) {
    const mean = geometricMean(compared.map((problem) => problem.speedup));
    const side = (kind, word, superlative, extreme) => {
      const count = compared.filter((problem) => outcome(problem.speedup) === kind).length;
      const caption =
        count ? `${superlative} ${ratioText(extreme.speedup)} at ${shapeText(extreme)}` : "by more than 2%";
      return figure(`${countText(count)} ${word}`, caption, count ? kind : "");
    };
    figures.splice(1, 0, figure(ratioText(mean), `over ${vendor}, geometric mean`, outcome(mean)),
      side("win", "faster", "best", compared.at(-1)), side("loss", "slower", "worst", compared[0]));
  }
  return html("div", {class: "figures"}, figures);
}

function shapeCards(section) {
  const chartHolder = html("div", {style: "display: grid"});
  const floorNote = section.problems.some((problem) => problem.floor)
    ? "The floor is the time at peak bandwidth or peak arithmetic, whichever is longer."
    : "This device's peaks are unknown, so no floor is drawn.";
  const map = shapeMap(section,
    (name, problems) => chartHolder.replaceChildren(card(`Time against M for ${name}`,
      `Dotted lines are the buckets' boundaries. ${floorNote}`, timeChart(section, problems))));
  const mapCard = section.vendor
    ? card(`Speed-up over ${section.vendor}`,
        "Its time over the best config's, timed in turn. Blue is faster, orange is slower. Pick a row to plot it.",
        map)
    : card("Best time in µs", "No vendor library was timed beside these. Pick a row to plot it.", map);
  return html(
    "div", {class: mapColumns(section).keys.length > 10 ? "pair wide" : "pair"}, mapCard, chartHolder);
}

function parameterCard({parameters}) {
  const explanation =
    "What it costs to pin a parameter to one value and tune the rest, over the problems where that value was tried. " +
    "A guided search tries losing values in few combinations, which overstates their cost.";
  return card("Which parameters mattered", parameters.length ? explanation : "No parameter varied.",
    parameterChart(parameters));
}

function failureCard({failures}) {
  const kinds = failures.map(
    ({status, count, examples}) => html("details", {},
      html("summary", {}, html("b", {class: "loss"}, `${countText(count)} ${status} `),
        examples[0].log.split("\n")[0]),
      examples.map(
        ({shape, config, log}) => [html("code", {}, `${shape} ${config}`), html("pre", {}, log)])));
  return card("Failures",
    kinds.length ? "Grouped by reason, with the first few logs of each." : "No config failed.", kinds);
}

function problemCard(section) {
  const columns = [
    ["M", "m", String],
    ["N", "n", String],
    ["K", "k", String],
    ["µs", "time", timeText],
    ["spread", "spread", (spread) => `${(100 * spread).toFixed(1)}%`],
    section.vendor && [`${section.vendor} µs`, "vendorTime", timeText],
    section.vendor &&
      ["speed-up", "speedup", (speedup) => html("b", {class: outcome(speedup)}, ratioText(speedup))],
    ["floor µs", "floor", timeText],
    ["configs", "measured", countText],
    ["notes", "note", String],
    ["best config", "winner", (text) => html("code", {}, text)],
  ].filter(Boolean);
  const page = 200;
  const problems = [...section.problems];
  const body = html("tbody", {});
  const more = html("button", {onclick: () => draw(body.rows.length + page)});
  const filter = html("input", {
    type: "search",
    size: 36,
    placeholder: "Filter: 16x4096, throttled, num_stages=4",
    oninput: () => draw(page)
  });

  function draw(limit) {
    const words = filter.value.toLowerCase().replaceAll("×", "x").split(/\s+/);
    const matching =
      problems.filter(({m, n, k, note, winner}) => words.every(
                        (word) => `${m}x${n}x${k} ${note} ${winner}`.toLowerCase().includes(word)));
    const row = (problem) => html("tr", {},
      columns.map(([, key, show]) => html("td", {}, problem[key] !== undefined && show(problem[key]))));
    body.replaceChildren(...matching.slice(0, limit).map(row));
    more.textContent = `Show more (${countText(limit)} of ${countText(matching.length)})`;
    more.hidden = matching.length <= limit;
  }
  let ascendingBy;
  function sortBy(key) {
    const sign = ascendingBy === key ? -1 : 1;
    ascendingBy = sign > 0 ? key : undefined;
    problems.sort((a, b) => sign *
        (((a[key] ?? Infinity) > (b[key] ?? Infinity)) - ((a[key] ?? Infinity) < (b[key] ?? Infinity))));
    draw(page);
  }
  draw(page);
  // The button is for the keyboard. Its clicks reach the cell too.
  const headings =
    columns.map(([name, key]) => html("th", {onclick: () => sortBy(key)}, html("button", {}, name)));
  return card("All problems", "Pick a heading to sort by it.", html("div", {class: "tools"}, filter, more),
    html("div", {class: "scroll"},
      html("table", {class: "problems"}, html("thead", {}, html("tr", {}, headings)), body)));
}

const sections = JSON.parse(document.getElementById("sections").textContent);
const chooser = html("select", {"aria-label": "Device and family", onchange: show},
  sections.map(({title, device, problems}) =>
                 html("option", {}, `${title} on ${device} (${counted(problems.length, "problem")})`)));

function show() {
  const section = sections[chooser.selectedIndex];
  derive(section);
  const title = html("div", {}, html("h1", {}, `${section.title} on ${section.device}`),
    section.software.map((line) => html("p", {}, `tilesweep report · ${section.model} · ${line}`)));
  document.querySelector("main").replaceChildren(html("header", {}, title, sections.length > 1 && chooser),
    keyFigures(section), shapeCards(section), parameterCard(section), failureCard(section),
    problemCard(section));
}
show();
