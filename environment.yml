# conda env create -f environment.yml && conda activate accident && make demo PYTHON=python
name: accident
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - make
  - pip
  - pip:
      - -e .[test]
