#!/bin/sh
# Starts a py_binary or py_test on the pinned Python. Bazel's own launcher needs the host's.
case $0 in
  /*) self=$0 ;;
  *) self=$PWD/$0 ;;
esac
if [ -d "$self.runfiles" ]; then runfiles=$self.runfiles; else runfiles=${self%%.runfiles/*}.runfiles; fi

PYTHONPATH=$runfiles/%workspace_name%
imports='%imports%'
IFS=:
for folder in $imports; do PYTHONPATH=$PYTHONPATH:$runfiles/$folder; done
unset IFS PYTHONHOME
export PYTHONPATH PYTHONNOUSERSITE=1 RUNFILES_DIR="$runfiles"
if [ -n "$TEST_TMPDIR" ]; then export PYTHONPYCACHEPREFIX="$TEST_TMPDIR/bytecode"; fi

# A target that compiles names the pinned compiler by its place in the runfiles.
case $CXX in ../*) CXX=$runfiles/${CXX#../} ;; esac

# Paths on the command line of `bazel run` are relative to where the user typed it.
cd "${BUILD_WORKING_DIRECTORY:-.}" || exit

# run_path, unlike a script argument, keeps the script's source folder off sys.path.
exec "$runfiles/%python_binary%" -c \
  'import runpy, sys; del sys.path[0], sys.argv[0]; runpy.run_path(sys.argv[0], run_name="__main__")' \
  "$runfiles/%main%" "$@"
