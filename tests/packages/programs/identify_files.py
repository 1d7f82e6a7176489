import sys

from magika import Magika
from report import report

found = Magika().identify_paths(sys.argv[1:])
report([[str(each.dl.label), str(each.output.label), each.score] for each in found])
