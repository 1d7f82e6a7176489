// The JavaScript that Emscripten writes for the module.
export interface Settings {
  /** How many workers to start. */
  workers: number;
  /** The functions of gpu/imports.h, for the module with WebGPU. */
  gpu?: object;
  instantiateWasm(
    this: Glue,
    imports: WebAssembly.Imports,
    done: (instance: WebAssembly.Instance, module: WebAssembly.Module) => void
  ): object;
  printErr(text: string): void;
  /** Receives the address and size of a JSON text; see core/host.h. */
  onNews(address: number, size: number): void;
}

export interface Glue {
  wasmMemory: WebAssembly.Memory;
  PThread?: { terminateAllThreads(): void };
  _malloc(size: number): number;
  _free(address: number): void;
  _ferrule_call(address: number, size: number): void;
}

export default function start(settings: Settings): Promise<Glue>;
