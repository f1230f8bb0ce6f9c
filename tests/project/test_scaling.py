"""The stress run and the benchmark leave out no command or route. Neither is timed here."""

from benchmarks import everything
from stresses import scaling

from ngramdb.cli import program
from ngramdb.server.routes import ROUTES


def commands_in(lines):
    return {line.split()[0] for line in lines} | {"serve"}  # which runs the routes


def test_the_scaling_run_covers_every_command_and_route():
    assert commands_in(scaling.READING + scaling.OTHERS) == set(program.commands)
    assert set(scaling.ROUTES) == {"info", "ingest", *ROUTES}


def test_the_benchmark_covers_every_command_and_route():
    assert commands_in(job.line for job in everything.JOBS) == set(program.commands)
    served = {job.route or job.line.split()[0] for job in everything.JOBS if job.body is not None}
    assert served == {"info", "ingest", *ROUTES}


def test_linear_growth_passes_and_quadratic_growth_fails():
    assert 10 <= scaling.most_seconds(1) < 100
    assert scaling.most_seconds(1, in_short_rows=1) < 10
