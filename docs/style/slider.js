// A lesson's cell that is marked as a slider draws several figures. Show one at a time.
document.addEventListener("DOMContentLoaded", () => {
  for (const output of document.querySelectorAll(".tag_slider .cell_output")) {
    const figures = [...output.querySelectorAll("img")];
    const slider = Object.assign(document.createElement("input"), {
      type: "range",
      max: figures.length - 1,
      value: 0,
      ariaLabel: "Step through the figures",
      oninput: () => figures.forEach((figure, i) => (figure.hidden = i !== slider.valueAsNumber)),
    });
    output.append(slider);
    slider.oninput();
  }
});
