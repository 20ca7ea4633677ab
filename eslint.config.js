import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/", "src/book/"] },
  js.configs.recommended,
  { files: ["assets/web/**", "crates/**"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["scripts/**", "tests/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
