import { condaInstaller, installProgram, locateProgram } from '../../src/server/programs';

/** The path of a program on PATH, or else installed from conda-forge into the user's cache. Allow minutes for a first call. */
export async function ensureProgram(binary: string, condaPackage: string): Promise<string> {
  const program = { binary, condaPackage };
  return (
    locateProgram(program, process.env) ?? installProgram(program, process.env, condaInstaller(program, process.env))
  );
}
