// Three slices through one voxel of a map. viewer.py describes the data.
const root = document.getElementById("viewer");
const { shape, first, step, backdrop, palette, warm, cool, shades, maps } = JSON.parse(root.querySelector("script").text);
const control = (name) => root.querySelector(`[name=${name}]`);
const views = [...root.querySelectorAll("canvas")];
const sliders = ["x", "y", "z"].map(control);
const PLANES = [[1, 2], [0, 2], [0, 1]]; // by the hidden axis, those that run across and up
const [OUTSIDE, TESTED, PASSES] = [0, 1, 2];
const PIXELS_PER_MM = 3;
const voxels = shape[0] * shape[1] * shape[2];
const cursor = shape.map((length) => length >> 1);
let shown;

async function inflate(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function show(number) {
  control("map").value = number;
  const map = maps[number];
  const bytes = await inflate(map.data);
  if (control("map").value !== String(number)) return; // another was chosen meanwhile
  const counts = new Int16Array(voxels);
  for (let at = 0; at < voxels; at++) {
    counts[at] = (at && counts[at - 1]) + bytes[voxels + at] + 256 * bytes[2 * voxels + at];
  }
  shown = { ...map, states: bytes, counts };
  control("peak").replaceChildren(...map.peaks.map((peak) => new Option(peak.label)));
  control("peak").disabled = !map.peaks.length;
  control("all").checked = !map.survives;
  goToPeak();
}

function goToPeak() {
  const peak = shown.peaks[control("peak").selectedIndex];
  peak?.place.forEach((mm, axis) => place(axis, (mm - first[axis]) / step[axis]));
  draw();
}

function place(axis, index) {
  cursor[axis] = Math.max(0, Math.min(shape[axis] - 1, Math.round(index)));
}

const offset = ([i, j, k]) => (i * shape[1] + j) * shape[2] + k;
const signed = (text) => text.replace("-", "−");

function colourAt(at) {
  const value = shown.counts[at] * shown.unit;
  const strength = Math.min(1, Math.abs(value) / shown.largest);
  const grey = palette[greys[at]];
  const least = control("all").checked ? TESTED : PASSES;
  if (shown.states[at] < least) return grey;
  const colour = palette[(value > 0 ? warm : cool) + Math.round(strength * (shades - 1))];
  const opacity = shown.states[at] === PASSES ? 1 : 0.6 * strength;
  return colour.map((channel, index) => opacity * channel + (1 - opacity) * grey[index]);
}

function drawView(view, hidden) {
  const [across, up] = PLANES[hidden];
  const slice = new OffscreenCanvas(shape[across], shape[up]);
  const image = new ImageData(slice.width, slice.height);
  const voxel = [...cursor];
  for (let pixel = 0; pixel < slice.width * slice.height; pixel++) {
    voxel[across] = pixel % slice.width;
    voxel[up] = slice.height - 1 - Math.floor(pixel / slice.width);
    image.data.set(colourAt(offset(voxel)), 4 * pixel);
    image.data[4 * pixel + 3] = 255;
  }
  slice.getContext("2d").putImageData(image, 0, 0);
  const pen = view.getContext("2d");
  pen.imageSmoothingEnabled = false;
  pen.drawImage(slice, 0, 0, view.width, view.height);
  pen.fillStyle = "#ffffff90";
  pen.fillRect(((cursor[across] + 0.5) / shape[across]) * view.width, 0, 1, view.height);
  pen.fillRect(0, (1 - (cursor[up] + 0.5) / shape[up]) * view.height, view.width, 1);
  pen.fillStyle = "white";
  pen.font = "20px sans-serif";
  pen.fillText(hidden ? "L" : "P", 8, 26);
  pen.fillText(hidden ? "R" : "A", view.width - 22, 26);
}

function draw() {
  views.forEach(drawView);
  sliders.forEach((slider, axis) => (slider.value = cursor[axis]));
  const at = offset(cursor);
  const where = cursor.map((index, axis) => `${"xyz"[axis]} = ${signed(String(+(first[axis] + index * step[axis]).toFixed(1)))}`);
  const value = `${shown.statistic} = ${signed((shown.counts[at] * shown.unit).toFixed(1))}`;
  const verdict = { [OUTSIDE]: "not tested", [TESTED]: `${value}, does not pass`, [PASSES]: `${value}, passes` };
  root.querySelector("output").value = `${where.join(", ")} mm: ${verdict[shown.states[at]]}`;
  root.querySelector(".legend").textContent = shown.legend;
}

function listen(view, hidden) {
  const [across, up] = PLANES[hidden];
  const keys = {
    ArrowLeft: [across, -1], ArrowRight: [across, 1], ArrowDown: [up, -1], ArrowUp: [up, 1],
    PageDown: [hidden, -1], PageUp: [hidden, 1],
  };
  const move = (event, axis, by) => {
    event.preventDefault();
    place(axis, cursor[axis] + by);
    draw();
  };
  const point = (event) => {
    if (!event.buttons) return;
    place(across, (event.offsetX / view.clientWidth) * shape[across] - 0.5);
    place(up, (1 - event.offsetY / view.clientHeight) * shape[up] - 0.5);
    draw();
  };
  view.addEventListener("keydown", (event) => event.key in keys && move(event, ...keys[event.key]));
  // Only a view that has the focus takes the wheel, so that the page can be scrolled past it.
  view.addEventListener("wheel", (event) => view.matches(":focus") && move(event, hidden, -Math.sign(event.deltaY)));
  view.addEventListener("pointerdown", point);
  view.addEventListener("pointermove", point);
}

views.forEach((view, hidden) => {
  [view.width, view.height] = PLANES[hidden].map((axis) => shape[axis] * step[axis] * PIXELS_PER_MM);
  view.style.flex = `${view.width} 1 0`;
});
control("map").append(...maps.map((map, number) => new Option(map.name, number)));
sliders.forEach((slider, axis) => (slider.max = shape[axis] - 1));
const greys = await inflate(backdrop);
await show(0);
views.forEach(listen);
sliders.forEach((slider, axis) => slider.addEventListener("input", () => (place(axis, slider.value), draw())));
control("map").addEventListener("change", (event) => show(event.target.value));
control("peak").addEventListener("change", goToPeak);
control("all").addEventListener("change", draw);
for (const link of document.querySelectorAll("[data-map]")) link.addEventListener("click", () => show(link.dataset.map));
