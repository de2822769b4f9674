"""The parts of `differentiate`.

`closing`     finds the definitions of the functions that `gradient(f)` depends on
`specialise`  brings `gradient(f)` to where `f` is known, if `f` is a parameter
`flatten`     opens calls, so that as much code as possible is one straight line
`sweep`       differentiates a straight line, backwards
`tape`        differentiates everything else, by recording straight lines as they run
`replay`      starts a tape, seeds the result, and runs the tape
`duals`       gives the types and conversions of values on a tape
`hiding`      finds where a value becomes an `Any`, which a tape cannot follow
"""
