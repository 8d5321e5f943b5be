// Colours, and canvases that are sharp on any screen.

// Okabe and Ito's colours, which the colour-blind can tell apart, then three of Tol's.
export const CLASS_COLOURS = "e69f00 0072b2 009e73 cc79a7 56b4e9 d55e00 444444 332288 999933 882255"
  .split(" ")
  .map((hex) => [0, 2, 4].map((at) => Number.parseInt(hex.slice(at, at + 2), 16)));
export const [ORANGE, BLUE] = CLASS_COLOURS;
export const [INK, SOFT, LINE] = ["#1d2733", "#566270", "#cfd6df"];

export const css = (colour, opacity = 1) => `rgb(${colour.join(" ")} / ${opacity})`;

// A loop is many times faster than Uint8Array.from with a function.
export function bytes(base64) {
  const text = atob(base64);
  const numbers = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) numbers[n] = text.charCodeAt(n);
  return numbers;
}

/** A cleared context, in CSS pixels. An opaque one spares the browser all that lies under it. */
/** @returns {{pen: CanvasRenderingContext2D, width: number, height: number}} */
export function begin(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const [wide, high] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== wide || canvas.height !== high) [canvas.width, canvas.height] = [wide, high];
  const alpha = !canvas.classList.contains("opaque");
  const pen = canvas.getContext("2d", { alpha });
  pen.reset();
  pen.fillStyle = "white";
  if (!alpha) pen.fillRect(0, 0, wide, high);
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
  return { pen, width, height };
}

/** Cut to `room` pixels in the middle, since names often differ only at their end. */
export function write(pen, text, x, y, textAlign, room = Infinity) {
  let words = text;
  let kept = Math.min(text.length, 80);
  while (--kept > 1 && pen.measureText(words).width > room)
    words = `${text.slice(0, Math.ceil(kept / 2))}…${text.slice(-Math.floor(kept / 2))}`;
  Object.assign(pen, { textAlign, fillStyle: SOFT });
  pen.fillText(words, x, y);
}

export function stroke(pen, points, strokeStyle, lineWidth) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  if (points.length === 1) pen.arc(...points[0], lineWidth / 2, 0, 7);
  Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round" });
  pen.stroke();
}

// By size. Making them anew would be the largest cost of a frame.
const pictures = {};

/** A picture, each of whose pixels is white mixed with a share of a colour. Draw it at once. */
export function picture(width, shades, colourAt, shareOf) {
  const height = shades.length / width;
  const size = `${width} ${height}`;
  pictures[size] ??= {
    image: new ImageData(width, height),
    pen: new OffscreenCanvas(width, height).getContext("2d"),
  };
  const { image, pen } = pictures[size];
  const pixels = image.data.fill(255);
  for (let n = 0; n < shades.length; n++) {
    const colour = colourAt(n);
    const share = shareOf(shades[n]);
    for (let part = 0; part < 3; part++) pixels[4 * n + part] -= share * (255 - colour[part]);
  }
  pen.putImageData(image, 0, 0);
  return pen.canvas;
}

/** From orange at 0, through white, to blue at 255. */
export function signedPicture(width, shades, strength) {
  const share = (shade) => strength * Math.abs(shade / 127.5 - 1);
  return picture(width, shades, (n) => (shades[n] < 128 ? ORANGE : BLUE), share);
}
