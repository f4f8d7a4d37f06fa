for (const figure of document.querySelectorAll(".compare")) {
  const updateLayers = () => {
    const [left, right, labels] = figure.querySelectorAll("select");
    const layers = figure.querySelectorAll(".layers img");
    for (const layer of layers) {
      const { version, segmenter } = layer.dataset;
      const side = version === right.value ? "right" : version === left.value ? "left" : "";
      const overlay = labels ? labels.value : "";
      const isTruth = version === undefined;
      layer.className = isTruth || left.value === right.value ? "" : side;
      layer.hidden = isTruth
        ? overlay !== "truth"
        : !side || (segmenter !== undefined && overlay !== `by ${segmenter}`);
    }
    figure.style.setProperty("--split", `${figure.querySelector("input").value}%`);
  };
  figure.addEventListener("input", updateLayers);
  updateLayers();
}
