// The JavaScript that Emscripten writes for the module with WebGPU.
export { default } from "./glue.js";
