"use strict";

const FAULT = 2; // The ranks are those of timeline.py.
const DAMAGE = 4;
const MARKS = [null, null, "#8e44ad", "#ef8a00", "#d11a2a"];
const [INK, GREY, BLUE, ORANGE, PURPLE, GREEN] = ["#1c2430", "#8a94a3", "#1565c0", "#ef8a00", "#8e44ad", "#1b8a4b"];
const element = (id) => document.getElementById(id);

function add(parent, tag, text) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

function list(id, lines, otherwise) {
  for (const line of lines.length ? lines : otherwise) add(element(id), "li", line);
}

function points(text) {
  const bytes = new DataView(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
  const metres = (at) => bytes.getInt16(at, true) / 100;
  return Array.from({ length: bytes.byteLength / 4 }, (_, i) => [metres(4 * i), metres(4 * i + 2)]);
}

function blank(id) {
  const canvas = element(id);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui";
  return {
    width,
    height,
    box(x, y, w, h, colour) {
      pen.fillStyle = colour;
      pen.fillRect(x, y, w, h);
    },
    dot([x, y], size, colour) {
      this.box(x - size / 2, y - size / 2, size, size, colour);
    },
    line(corners, colour, fill) {
      pen.beginPath();
      for (const [x, y] of corners) pen.lineTo(x, y);
      if (fill) {
        pen.closePath();
        pen.fillStyle = fill;
        pen.fill();
      }
      [pen.strokeStyle, pen.lineWidth] = [colour, 1.5];
      pen.stroke();
    },
    text(words, x, y) {
      pen.fillStyle = INK;
      pen.fillText(words, x, y);
    },
    ruler(scale) {
      const metres = 10 ** Math.floor(Math.log10(width / 2.5 / scale));
      this.box(10, height - 10, metres * scale, 2, INK);
      this.text(`${metres} m`, 10, height - 15);
    },
  };
}

function summarise({ summary, gaps }) {
  document.title = element("title").textContent = `${summary.bag}, audited for ${summary.robot}`;
  const figures = {
    commands: summary.commands,
    interventions: summary.interventions,
    damage: summary.damage,
    driven: `${summary.distance_m} m`,
    long: `${summary.seconds.toFixed(1)} s`,
  };
  if (summary.most_people) figures["people at once, at most"] = summary.most_people;
  if (summary.reproduced !== null) {
    figures["decisions reproduced"] = `${summary.reproduced} of ${summary.decisions}`;
  }
  for (const [name, value] of Object.entries(figures)) {
    const figure = add(element("figures"), "div", "");
    add(figure, "b", value);
    figure.append(name);
  }
  const pairs = (values) => Object.entries(values).map(([key, value]) => `${key}: ${value || "none"}`);
  const silences = gaps.map((gap) => `${gap.sensor}: ${gap.seconds} s, from ${gap.t} s`);
  if (summary.sensor_gaps > gaps.length) silences.unshift(`The longest of ${summary.sensor_gaps}:`);
  list("problems", summary.problems.map((problem) => `Incomplete: ${problem}`), []);
  list("reasons", pairs(summary.reasons), ["none"]);
  list("gaps", silences, ["none"]);
  list("findings", summary.findings.map((each) => `${each.fault}: ${each.detail}. Fix: ${each.fix}`), ["none"]);
  list("topics", pairs(summary.topics), []);
  list("assumptions", summary.assumptions, ["none"]);
}

// Each of the two plots returns how far a click is from a moment.
function drawSpeeds({ moments, gaps }, now) {
  const view = blank("speeds");
  const [first, last] = [moments[0].t, moments.at(-1).t];
  const x = (t) => 8 + ((t - first) / (last - first || 1)) * (view.width - 16);
  for (const gap of gaps) view.box(x(gap.t), 0, Math.max(x(gap.t + gap.seconds) - x(gap.t), 1), view.height, "#e4d5ee");
  for (const m of moments.filter((m) => MARKS[m.rank])) {
    view.box(x(m.t) - 1, 0, 2, m.rank === DAMAGE ? view.height : 8, MARKS[m.rank]);
  }
  ["m/s", "rad/s"].forEach((unit, axis) => {
    const top = Math.max(0.1, ...moments.map((m) => Math.max(Math.abs(m.asked?.[axis] ?? 0), Math.abs(m.sent?.[axis] ?? 0))));
    const middle = view.height * (0.27 + 0.44 * axis);
    view.box(0, middle, view.width, 1, "#d5dae1");
    for (const [key, colour] of [["asked", GREY], ["sent", BLUE]]) {
      const y = (m) => middle - (m[key][axis] / top) * view.height * 0.19;
      const shown = moments.filter((m) => m[key]);
      view.line(shown.flatMap((m, i) => [[x(m.t), y(m)], [x((shown[i + 1] ?? m).t), y(m)]]), colour);
    }
    view.text(`±${top.toFixed(2)} ${unit}`, 10, middle + 15);
  });
  for (let tick = 0; tick < 6; tick++) {
    const t = first + ((last - first) * tick) / 6;
    view.text(`${t.toFixed(1)} s`, x(t), view.height - 4);
  }
  view.box(x(now.t) - 0.5, 0, 1, view.height, INK);
  return (m, click) => Math.abs(x(m.t) - click.offsetX);
}

function drawPath({ moments }, now) {
  const view = blank("path");
  const placed = moments.filter((m) => m.pose);
  const [xs, ys] = [0, 1].map((axis) => placed.map((m) => m.pose[axis]));
  const span = (values) => Math.max(...values) - Math.min(...values) + 3;
  const middle = (values) => (Math.max(...values) + Math.min(...values)) / 2;
  const [scale, cx, cy] = [Math.min(view.width / span(xs), view.height / span(ys)), middle(xs), middle(ys)];
  const at = ([x, y]) => [view.width / 2 + (x - cx) * scale, view.height / 2 - (y - cy) * scale];
  const from = ({ pose: [x, y, yaw] }) => ([a, b]) =>
    at([x + a * Math.cos(yaw) - b * Math.sin(yaw), y + a * Math.sin(yaw) + b * Math.cos(yaw)]);
  for (const m of placed.filter((_, i) => i % Math.ceil(placed.length / 40) === 0)) {
    for (const point of points(m.scan).map(from(m))) view.dot(point, 1.5, "#c5cbd4");
  }
  view.line(placed.map((m) => at(m.pose)), BLUE);
  for (const m of placed.filter((m) => MARKS[m.rank]).sort((a, b) => a.rank - b.rank)) {
    view.dot(at(m.pose), m.rank === DAMAGE ? 10 : 4, MARKS[m.rank]);
  }
  if (now.pose) view.line([[11, 0], [-6, 6], [-6, -6]].map(([a, b]) => from(now)([a / scale, b / scale])), INK, "#fff");
  if (placed.length) view.ruler(scale);
  return (m, click) => (m.pose ? Math.hypot(at(m.pose)[0] - click.offsetX, at(m.pose)[1] - click.offsetY) : Infinity);
}

function drawScene({ zone }, now) {
  const view = blank("scene");
  if (!now.pose) return view.text("No odometry at this moment", 10, 20);
  const outlines = [now.wanted, now.envelope, now.zone ?? zone].map(points);
  const scale = view.height / 2 / ((now.people ? 2 : 0.8) + Math.max(...outlines.flat().map((p) => Math.hypot(...p))));
  const at = ([ahead, left]) => [view.width / 2 - left * scale, view.height / 2 - ahead * scale];
  [ORANGE, BLUE, INK].forEach((colour, i) => view.line(outlines[i].map(at), colour, `${colour}22`));
  for (const point of points(now.hidden)) view.dot(at(point), 3, PURPLE);
  for (const [x, y, vx, vy, radius] of now.people ?? []) {
    const rim = Array.from({ length: 20 }, (_, i) => (i * Math.PI) / 10);
    view.line(rim.map((a) => at([x + radius * Math.cos(a), y + radius * Math.sin(a)])), GREEN, `${GREEN}33`);
    view.line([at([x, y]), at([x + vx, y + vy])], GREEN);
  }
  for (const point of points(now.scan)) view.dot(at(point), 3, INK);
  view.text("↑ ahead", 10, 18);
  view.ruler(scale);
}

function describe(now) {
  const command = ([v, w, u]) => `${v.toFixed(2)} m/s, ${u ? `${u.toFixed(2)} m/s to the left, ` : ""}${w.toFixed(2)} rad/s`;
  const parts = [
    `${now.t.toFixed(2)} s`,
    now.rank === DAMAGE && "damage",
    now.people && `${now.people.length} tracked`,
    now.asked && `commanded ${command(now.asked)}`,
    now.sent && `allowed ${command(now.sent)} (${now.reason}${"margin" in now ? `, margin ${now.margin} m` : ""})`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function show(data) {
  summarise(data);
  const [moments, slider] = [data.moments, element("slider")];
  if (!moments.length) return (element("readout").textContent = "Nothing happens in this part of the bag.");
  slider.max = moments.length - 1;
  const pick = (index) => {
    if (index < 0) return;
    slider.value = index;
    const now = moments[index];
    element("readout").textContent = describe(now);
    drawScene(data, now);
    for (const [id, draw] of [["speeds", drawSpeeds], ["path", drawPath]]) {
      const distance = draw(data, now);
      element(id).onclick = (click) => {
        const distances = moments.map((m) => distance(m, click));
        pick(distances.indexOf(Math.min(...distances)));
      };
    }
  };
  // An event is damage, or the first of a run of interventions.
  let before = 0;
  const events = moments.map(({ rank }) => {
    const begins = rank === DAMAGE || (rank >= FAULT && rank !== before);
    before = rank || before;
    return begins;
  });
  element("next").onclick = () => pick(events.indexOf(true, slider.valueAsNumber + 1));
  element("previous").onclick = () => pick(events.slice(0, slider.valueAsNumber).lastIndexOf(true));
  slider.oninput = window.onresize = () => pick(slider.valueAsNumber);
  const gravest = Math.max(...moments.map((m) => m.rank));
  pick(moments.findIndex((m) => m.rank === gravest));
}
