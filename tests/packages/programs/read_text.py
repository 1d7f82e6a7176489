import sys

from rapidocr import RapidOCR
from report import report

reader = RapidOCR()
pages = map(reader, sys.argv[1:])
report([[page.txts, page.boxes.tolist(), list(map(float, page.scores))] for page in pages])
