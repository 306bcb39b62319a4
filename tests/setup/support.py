"""What the tests of `setup` have in common."""

from eks_runners.setup.bootstrap_record import Record

ACCOUNT = "123456789012"
CI = ("--ci", "--repository=acme/runners")


def write_record(root, account=ACCOUNT, region="eu-west-1", **values):
    Record.new(root, account, region, {}).with_values(**values).save()
