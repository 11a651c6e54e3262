// A mechanism is two moving points: a cart and its bob, or an arm's elbow and hand.
function animate(figure, { kind, time, paths }) {
  const canvas = figure.querySelector("canvas");
  const slider = figure.querySelector("input");
  const button = figure.querySelector("button");
  const pen = canvas.getContext("2d");
  const xs = [0, ...paths[0], ...paths[2]];
  const ys = [0, ...paths[1], ...paths[3]];
  const [left, right, low, high] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const scale = Math.min((canvas.width - 260) / (right - left || 1e-9), (canvas.height - 90) / (high - low || 1e-9));
  const place = (x, y) => [canvas.width / 2 + scale * (x - (left + right) / 2), canvas.height / 2 - scale * (y - (low + high) / 2)];
  const span = time.at(-1) - time[0];
  // True speed, unless that would be over in a blink or take minutes.
  const playing = Math.min(Math.max(span, 3), 30);

  function stroke(points, colour, width) {
    pen.beginPath();
    points.forEach((point) => pen.lineTo(...point));
    Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineCap: "round", lineJoin: "round" });
    pen.stroke();
  }

  function dot([x, y], radius, colour) {
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fillStyle = colour;
    pen.fill();
  }

  function show() {
    const now = time[0] + slider.valueAsNumber * span;
    const found = time.findIndex((t) => t >= now);
    const row = found < 0 ? time.length - 1 : found;
    const origin = place(0, 0);
    const first = place(paths[0][row], paths[1][row]);
    const second = place(paths[2][row], paths[3][row]);
    pen.clearRect(0, 0, canvas.width, canvas.height);
    stroke(time.map((_, k) => place(paths[2][k], paths[3][k])), "#cfd9e5", 2);
    if (kind === "cart") {
      stroke([[20, origin[1] + 24], [canvas.width - 20, origin[1] + 24]], "#9aa7b6", 3);
      pen.fillStyle = "#1c66c2";
      pen.fillRect(first[0] - 52, first[1] - 22, 104, 34);
      for (const side of [-32, 32]) dot([first[0] + side, first[1] + 13], 10, "#16202c");
      stroke([first, second], "#5f6d7e", 5);
    } else {
      stroke([origin, first, second], "#1c66c2", 16);
      dot(origin, 18, "#16202c");
    }
    dot(first, 7, "#f5c26b");
    dot(second, 17, "#d1432f");
    figure.querySelector("output").textContent = `t = ${time[row].toPrecision(4)} s`;
  }

  let request = null;
  function pause() {
    cancelAnimationFrame(request);
    request = null;
    button.textContent = "Play";
  }

  function play(before) {
    request = requestAnimationFrame((now) => {
      slider.valueAsNumber += (now - (before ?? now)) / 1000 / playing;
      show();
      if (slider.valueAsNumber < 1) play(now);
      else pause();
    });
  }

  button.addEventListener("click", () => {
    if (request !== null) return pause();
    if (slider.valueAsNumber >= 1) slider.value = 0;
    button.textContent = "Pause";
    play();
  });
  slider.addEventListener("input", show);
  show();
}

document.querySelectorAll(".mechanism").forEach((figure, k) => animate(figure, data.mechanisms[k]));
