const MILLISECONDS_PER_DAY = 86400000;
// Letters that Unicode normalization does not decompose into a base letter and a diacritic.
const BASE_LETTERS = { ø: "o", ł: "l", đ: "d", ð: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe" };
const regionIndex = JSON.parse(document.getElementById("region-index")?.textContent ?? '{"regions": []}');

// Users' text reaches the page only through text nodes and attributes, never as markup.
function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function createRegionLink(region, name) {
  return createElement("a", { href: `#region/${encodeURIComponent(region)}` }, name);
}

// The inverse of `compress_json` in printing.py. Returns a promise.
function decompressJson(base64) {
  const binary = atob(base64), bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Removes case and diacritics, for searching.
function normalizeText(text) {
  return text.toLowerCase().normalize("NFD").replace(/[\u0300-\u036f]/g, "")
    .replace(/[øłđðıßæœ]/g, (letter) => BASE_LETTERS[letter]);
}

const formatCount = (count) => count.toLocaleString("en");
