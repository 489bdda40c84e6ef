"""With a pin, job queues run each job once, beside sharded data and through a reshard."""

from rounds import MANY, PROGRAMS, PYTHON, survives_resharding, url

from harness import Deployment, Process


def _runs_jobs(plain: Deployment, producer: Process, *workers: Process) -> None:
    with plain.traffic(rate=50):
        survives_resharding(plain, producer)
    for worker in workers:
        # A worker would log a fault and carry on.
        assert worker.running and "error" not in worker.log.lower(), worker.log


def test_celery(plain: Deployment) -> None:
    plain.ctl("pin", "--db", 1, "--yes")
    env = {"REDIS_URL": url(plain, "/1"), "PYTHONPATH": str(PROGRAMS)}
    worker = plain.lab.spawn(PYTHON, "-m", "celery", "-A", "celery_tasks", "worker", env=env)
    producer = plain.lab.spawn(PYTHON, PROGRAMS / "with_celery.py", MANY, env=env)
    _runs_jobs(plain, producer, worker)


def test_rq(plain: Deployment) -> None:
    plain.ctl("pin", "rq:", "--yes")
    worker = plain.lab.spawn(PYTHON.with_name("rq"), "worker", "--url", url(plain))
    producer = plain.lab.spawn(PYTHON, PROGRAMS / "with_rq.py", url(plain), MANY)
    _runs_jobs(plain, producer, worker)


def test_sidekiq(plain: Deployment) -> None:
    plain.ctl("pin", "--db", 1, "--yes")
    env = {"REDIS_URL": url(plain, "/1")}
    worker = plain.lab.spawn("sidekiq", "-r", PROGRAMS / "with_sidekiq.rb", env=env)
    producer = plain.lab.spawn("ruby", PROGRAMS / "with_sidekiq.rb", MANY, env=env)
    _runs_jobs(plain, producer, worker)


def test_bullmq(plain: Deployment) -> None:
    plain.ctl("pin", "bull:", "--yes")
    _runs_jobs(plain, plain.lab.spawn("node", PROGRAMS / "with_bullmq.js", url(plain), MANY))
