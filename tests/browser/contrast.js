// Lists the texts whose contrast with what is behind them is under WCAG's 4.5.
function luminance(colour) {
  const channels = colour.match(/[\d.]+/g).map((level) => level / 255);
  const [r, g, b] = channels.map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}

function behind(element) {
  const shape = element.closest(".box, #slope")?.querySelector("rect"),
    own = getComputedStyle(element).backgroundColor;
  if (shape) return getComputedStyle(shape).fill;
  return own === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : own;
}

return [...document.querySelectorAll("body *")].flatMap((element) => {
  const hasText = [...element.childNodes].some((child) => child.nodeType === Node.TEXT_NODE && child.data.trim());
  if (!hasText || !element.checkVisibility({visibilityProperty: true})) return [];
  const ink = getComputedStyle(element)[element instanceof SVGElement ? "fill" : "color"];
  const [dark, light] = [ink, behind(element)].map(luminance).sort((a, b) => a - b);
  return (light + 0.05) / (dark + 0.05) < 4.5 ? [element.textContent] : [];
});
