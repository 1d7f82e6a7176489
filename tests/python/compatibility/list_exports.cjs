// Prints what TypeScript modules export, with their members.
// usage: node list_exports.cjs TYPESCRIPT_FOLDER FILE...
const [typescript, ...files] = process.argv.slice(2);
const ts = require(typescript);

const program = ts.createProgram(files, {
  target: ts.ScriptTarget.ESNext,
  module: ts.ModuleKind.ESNext,
  moduleResolution: ts.ModuleResolutionKind.NodeJs,
});
const checker = program.getTypeChecker();

const isPublic = (declaration) =>
  !program.isSourceFileDefaultLibrary(declaration.getSourceFile()) &&
  !(ts.getCombinedModifierFlags(declaration) & ts.ModifierFlags.Private) &&
  !ts.getJSDocTags(declaration).some((tag) => tag.tagName.text === "internal");

for (const file of files) {
  const module = checker.getSymbolAtLocation(program.getSourceFile(file));
  for (let symbol of checker.getExportsOfModule(module)) {
    const name = `${file.replace(/.*\/|\.ts$/g, "")}: ${symbol.name}`;
    console.log(name);
    if (symbol.flags & ts.SymbolFlags.Alias) symbol = checker.getAliasedSymbol(symbol);
    const types = [checker.getDeclaredTypeOfSymbol(symbol)];
    if (symbol.valueDeclaration) {
      types.push(checker.getTypeOfSymbolAtLocation(symbol, symbol.valueDeclaration));
    }
    for (const member of types.flatMap((type) => type.getProperties())) {
      if (member.declarations?.every(isPublic) && /^[a-z]/i.test(member.name)) {
        console.log(`${name}.${member.name}`);
      }
    }
  }
}
