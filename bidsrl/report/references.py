"""The works that the methods text may cite."""

from typing import NamedTuple


class Reference(NamedTuple):
    authors: str  # Surname, Initials; ... and a last "others" if there are more
    year: int
    title: str
    source: str  # the journal, or the book
    volume: str = ""
    pages: str = ""
    doi: str = ""
    publisher: str = ""  # of a book

    @property
    def surnames(self) -> list[str]:
        return [author.partition(",")[0] for author in self.authors.split("; ")]

    @property
    def key(self) -> str:
        return f"{self.surnames[0].lower()}{self.year}"

    @property
    def citation(self) -> str:
        return f"{f'{self.surnames[0]} et al.' if self.surnames[2:] else ' and '.join(self.surnames)}, {self.year}"

    def __str__(self) -> str:
        where = ", ".join(filter(None, [self.source, self.publisher, self.volume, self.pages.replace("-", "–")]))
        authors = self.authors.replace("; others", " et al.")
        return f"{authors} ({self.year}). {self.title}. {where}." + (f" doi:{self.doi}" if self.doi else "")

    @property
    def bibtex(self) -> str:
        fields = {
            "author": self.authors.replace("; ", " and "),
            "title": f"{{{self.title}}}",  # the braces keep its capitals
            "booktitle" if self.publisher else "journal": self.source,
            "publisher": self.publisher,
            "year": self.year,
            "volume": self.volume,
            "pages": self.pages.replace("-", "--"),
            "doi": self.doi,
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{'incollection' if self.publisher else 'article'}{{{self.key},\n{lines}}}\n"


# fmt: off
BIDS = Reference(
    "Gorgolewski, K. J.; Auer, T.; Calhoun, V. D.; others", 2016,
    "The brain imaging data structure, a format for organizing and describing outputs of neuroimaging experiments",
    "Scientific Data", "3", "160044", "10.1038/sdata.2016.44")
BLACKJAX = Reference(
    "Cabezas, A.; Corenflos, A.; Lao, J.; Louf, R.", 2024,
    "BlackJAX: Composable Bayesian inference in JAX", "arXiv:2402.10797")
BROWN = Reference(
    "Brown, V. M.; Zhu, L.; Wang, J. M.; Frueh, B. C.; King-Casas, B.; Chiu, P. H.", 2018,
    "Associability-modulated loss learning is increased in posttraumatic stress disorder",
    "eLife", "7", "e30150", "10.7554/eLife.30150")
EXCEEDANCE = Reference(
    "Rigoux, L.; Stephan, K. E.; Friston, K. J.; Daunizeau, J.", 2014,
    "Bayesian model selection for group studies - revisited",
    "NeuroImage", "84", "971-985", "10.1016/j.neuroimage.2013.08.065")
FDR = Reference(
    "Benjamini, Y.; Hochberg, Y.", 1995,
    "Controlling the false discovery rate: a practical and powerful approach to multiple testing",
    "Journal of the Royal Statistical Society, Series B", "57", "289-300")
FMRIPREP = Reference(
    "Esteban, O.; Markiewicz, C. J.; Blair, R. W.; others", 2019,
    "fMRIPrep: a robust preprocessing pipeline for functional MRI",
    "Nature Methods", "16", "111-116", "10.1038/s41592-018-0235-4")
FREESURFER = Reference(
    "Fischl, B.", 2012, "FreeSurfer", "NeuroImage", "62", "774-781", "10.1016/j.neuroimage.2012.01.021")
HOLM = Reference(
    "Holm, S.", 1979, "A simple sequentially rejective multiple test procedure",
    "Scandinavian Journal of Statistics", "6", "65-70")
HOMAN = Reference(
    "Homan, P.; Levy, I.; Feltham, E.; Gordon, C.; Hu, J.; Li, J.; Pietrzak, R. H.; Southwick, S.; Krystal, J. H.; "
    "Harpaz-Rotem, I.; Schiller, D.", 2019,
    "Neural computations of threat in the aftermath of combat trauma",
    "Nature Neuroscience", "22", "470-476", "10.1038/s41593-018-0315-x")
LOO = Reference(
    "Vehtari, A.; Gelman, A.; Gabry, J.", 2017,
    "Practical Bayesian model evaluation using leave-one-out cross-validation and WAIC",
    "Statistics and Computing", "27", "1413-1432", "10.1007/s11222-016-9696-4")
NOISE = Reference(
    "Worsley, K. J.; Liao, C. H.; Aston, J.; Petre, V.; Duncan, G. H.; Morales, F.; Evans, A. C.", 2002,
    "A general statistical analysis for fMRI data", "NeuroImage", "15", "1-15")
NUTS = Reference(
    "Hoffman, M. D.; Gelman, A.", 2014,
    "The No-U-Turn sampler: adaptively setting path lengths in Hamiltonian Monte Carlo",
    "Journal of Machine Learning Research", "15", "1593-1623")
R_HAT = Reference(
    "Vehtari, A.; Gelman, A.; Simpson, D.; Carpenter, B.; Bürkner, P.-C.", 2021,
    "Rank-normalization, folding, and localization: an improved R-hat for assessing convergence of MCMC",
    "Bayesian Analysis", "16", "667-718", "10.1214/20-BA1221")
RANDOM_FIELDS = Reference(
    "Worsley, K. J.; Marrett, S.; Neelin, P.; Vandal, A. C.; Friston, K. J.; Evans, A. C.", 1996,
    "A unified statistical approach for determining significant signals in images of cerebral activation",
    "Human Brain Mapping", "4", "58-73")
RESCORLA_WAGNER = Reference(
    "Rescorla, R. A.; Wagner, A. R.", 1972,
    "A theory of Pavlovian conditioning: variations in the effectiveness of reinforcement and nonreinforcement",
    "Classical Conditioning II: Current Research and Theory", pages="64-99", publisher="Appleton-Century-Crofts")
RESPONSE = Reference(
    "Friston, K. J.; Fletcher, P.; Josephs, O.; Holmes, A.; Rugg, M. D.; Turner, R.", 1998,
    "Event-related fMRI: characterizing differential responses", "NeuroImage", "7", "30-40", "10.1006/nimg.1997.0306")
SATTERTHWAITE = Reference(
    "Satterthwaite, F. E.", 1946, "An approximate distribution of estimates of variance components",
    "Biometrics Bulletin", "2", "110-114", "10.2307/3002019")
TFCE = Reference(
    "Smith, S. M.; Nichols, T. E.", 2009,
    "Threshold-free cluster enhancement: addressing problems of smoothing, threshold dependence and localisation in "
    "cluster inference", "NeuroImage", "44", "83-98", "10.1016/j.neuroimage.2008.03.061")
TOPOLOGICAL_FDR = Reference(
    "Chumbley, J.; Worsley, K.; Flandin, G.; Friston, K.", 2010,
    "Topological FDR for neuroimaging", "NeuroImage", "49", "3057-3064")
WILD_BOOTSTRAP = Reference(
    "Davidson, R.; Flachaire, E.", 2008,
    "The wild bootstrap, tamed at last",
    "Journal of Econometrics", "146", "162-169", "10.1016/j.jeconom.2008.08.003")
# fmt: on
