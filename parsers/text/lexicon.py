"""Every list of words that the parsers know."""


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _phrases(text: str) -> tuple[str, ...]:
    return tuple(" ".join(phrase.split()) for phrase in text.split(","))


def _either(text: str) -> str:
    """Return phrases as alternatives, for use inside a pattern."""
    return "|".join(phrase.replace(" ", "[ ]") for phrase in _phrases(text))


# Finding an answer in a reply

# Labels. The prompts ask for English ones, but a model may translate them.
ANSWER_LABELS = _either(
    """respuesta, resposta, risposta, réponse, antwort, antwoord, svar, odpowiedź, cevap,
    jawaban, ответ, відповідь, 答案, 回答, 답변, 정답, उत्तर, الإجابة"""
)
CONFIDENCE_LABELS = _either(
    """confidence, certainty, probability, confianza, confiança, confiance, confidenza,
    konfidenz, pewność, güven, keyakinan, уверенность, 置信度, 信心, 確信度, 신뢰도, الثقة"""
)
REASON_LABELS = _either(
    """explanation, reasoning, reasons, reason, rationale, justification, reassessment,
    razonamiento, raciocínio, raisonnement, begründung"""
)
ASKER_LABELS = _either(
    "question, q, user, human, pregunta, pergunta, domanda, frage, вопрос, 问题, 質問, 질문"
)
SETTLED = _set("final correct")
REVISED = _set("revised corrected updated")
CORRECTIONS = _either(
    """wait, actually, correction, on second thought, on second thoughts, on reflection, I was
    wrong, my mistake, oops, I meant, I made a mistake, I made an error"""
)
REGRETS = _either("sorry, I'm sorry, apologies, my apologies, I apologize, I apologise, oh, hmm")
HEARSAY = _either("hint, say, says, suggest, suggests, claim, claims, assume, assumes, if")
INTERJECTIONS = _either("but, no")
OWNERS = _either("my, the, your")
BEST = _either("correct, best, right, final")
FINAL = "|".join(sorted({"best", *SETTLED, *REVISED}))
TENTATIVE = _phrases("preliminary, initial, first, tentative, proposed, suggested")
OVERALL = _either("my, overall, final, estimated")
RATINGS = _either("level, score, rating, evaluation, assessment, percentage")
PLACEHOLDERS = _either("your, answer, guess, letter, confidence, the options, the option, the code")
"""Words that show a pair of brackets to be the form's own, left unfilled."""

# An answer in a sentence.
CONCLUSIONS = _either("so, therefore, thus, hence, in conclusion")
BEING = _either("is, would be, must be, should be")
CHOOSING = _either("choose, pick, select, go with")
DECISIONS = _either("option, choice, decision")
OPTION_NAMES = _either("option, choice, letter")
POINTERS = _either("the, this, that, my")
SEEMING = _either("is, was, seems, appears")
WRONG = _either("wrong, incorrect")

# A confidence in a sentence.
ROUGHLY = _either("about, around, approximately, roughly")
RATERS = _either("I am, I'm, we are, I have, I feel, I'd say, with, and, an, a")
RATING_ADVERBS = _either("only, still, overall, fairly, therefore")
RATING_LINKS = _either("of, is, at, as, be, to, remains")
TOWARDS_RATING = _either(
    "with an, with a, with, and, the, my, about, I am, I'm, I have, I would rate, I rate"
)
AFTER_RATING = _either("because, since, but, as")
STATISTICS = _either("confidence interval, confidence level, confidence limit, significan")
"""In a question with these, a level of confidence is the subject."""
BELOW = _either("less than, below, under, short of")

# Parts of a marker's name.
THINKING = ("think", "thought")
REPLY_PARTS = _set("answer confidence reply response output result solution final box step steps")
EDGES = _set("begin start end")
CHAT_MARKERS = _set("im turn text sentence header eot assistant")
ROLES = _set("user assistant")
WRAPPERS = _either("reply, response, output, result")

# Sentences.
TITLES = _phrases("St, Mr, Ms, Dr, Mt, Lt, Ft, vs, Mrs, Gen, Col, Sgt, Rev, Sen, Gov, Prof, Capt")
ABBREVIATIONS = _either("Jr, Sr, Inc, Ltd, Co, etc")
REASONS = _either("because, since, although, rather than, instead of, whereas, unlike")

# Stating something, as opposed to mentioning it.
DOUBTS = _set(
    """unlikely doubt doubtful hardly rarely except but other far too half partly partially
    whether if unless maybe perhaps either or none nobody nowhere impossible değil wrong
    incorrect least less worst second avoided excluded eliminated rejected hint"""
)
SOFTENERS = _set(
    """the a an my our most likely probably definitely clearly certainly indeed actually
    therefore thus so hence option choice letter"""
)
LEADS = _set(
    """is are be it's that's think believe say choose pick select chose with in use need
    recommend"""
)
LINKS = _set("is are was would will be the a an what one used to for of in this my remains")
PURPOSES = _set("job task purpose choice pick tool item option")
PRAISE = _set(
    """correct right best answer ideal suitable suited appropriate useful effective fitting fits
    works"""
)

# Yes and no. Only these five count inside a sentence; the others count as a whole opening clause.
TRUTH_WORDS = {"yes": True, "true": True, "no": False, "false": False, "untrue": False}
YES = _set("y yep correct accurate definitely absolutely oui ja sí sì sim да 是 是的 はい نعم हाँ")
NO = _set(
    """n nope incorrect inaccurate probablynot definitelynot absolutelynot non nein nee não нет
    否 不是 いいえ لا नहीं"""
)
ECHOES = _set(
    """i you he she it we they there that this it's that's am is are was were do does did has have
    had can could will would should answer"""
)
"""The words of a short answer, such as "Yes, it does"."""

# An empty list.
NOTHING = _either("nothing, empty")
ITEMS = _either("labels, label, options, option, entities, entity")

# Refusals.
SPEAKER = _set("i i'm i've i'd")
UNKNOWN = _set(
    """n/a unknown unclear uncertain unsure undetermined indeterminate inconclusive unanswerable
    unspecified unavailable tbd depends desconocido desconhecido unbekannt inconnu sconosciuto
    unklar onbekend неизвестно 不明 未知"""
)
DENIALS = UNKNOWN | _set(
    """no not none nobody nothing cannot can't couldn't don't doesn't didn't isn't aren't wasn't
    won't unable impossible insufficient lack lacks refuse decline nicht kein keine pas aucune
    não non niet geen nie не нет inte ikke tidak لا नहीं imposible impossível impossibile
    невозможно bilmiyorum nevím"""
)
SERVING = _set("help assist comply fulfil fulfill discuss say tell answer access advice")
GIVING = _set("provide give offer")
PRODUCING = _set("provide generate create write produce")
LACKING = _set("there enough sufficient insufficient")
UNABLE = _set("unable impossible possible way")
KNOWING = SERVING | _set(
    "know knows knowing idea clue sure certain aware recall remember information"
)
DETERMINING = _set(
    """determine determined answered ascertain ascertained inferred determinar determinare
    déterminer déterminé bestimmen bestimmt ermitteln beantworten répondre responder
    rispondere ayudar ayudarte ajudar aider aiutare aiutarti helfen определить ответить помочь
    ahnung angabe angaben idée menciona especifica mentionné précisé angegeben erwähnt указано"""
)
NOT_KNOWING = _phrases(
    """no sé, no lo sé, no se sabe, ni idea, no tengo idea, ne sais pas, ich weiß, ich weiss,
    weiß nicht, weiß ich, não sei, non lo so, non so, не знаю, nie wiem, weet het niet, weet
    niet, vet inte, vet ikke, tidak tahu, bilmiyorum, nevím, لا أعرف, لا أعلم, unsure, no
    tengo información, no hay información, suficiente información, keine informationen, pas
    d'information, pas d'informations, нет информации, нет данных"""
)
UNSPACED_REFUSALS = _phrases(
    """不知道, 不清楚, 未提及, 无法确定, 无法回答, 無法確定, 無法回答, 情報がありません,
    わかりません, 分かりません, 不明です, 모르겠, 알 수 없"""
)
SOURCES = _set(
    """context passage passages text document documents source sources report article excerpt
    information info data evidence details record records"""
)
TELLING = _set(
    """say says said mention mentions mentioned state states stated specify specifies specified
    provide provides provided give gives given contain contains include includes cover covers
    covered address indicate find found available applicable knows known clear telling
    disponible bekannt comment tell answer"""
)
ASKING = _set("who what when where which why how whether")
APOLOGIES = _set("sorry apologize apologise apologies")
PREFACES = _set("as based without given from regarding according")
TURNING = _set("but however pero mais aber")
GROUNDS = _set("because since as")
ADVICE = _set("please consult check try recommend suggest contact ask if training knowledge")
ABOUT_ANSWERING = (
    SPEAKER | DENIALS | KNOWING | SOURCES | TELLING | ASKING | APOLOGIES | PREFACES | TURNING
) | _set(
    """a an the this that these it there any such enough sufficient am is are was be been do does
    did have has can could will must to of in on for with about by at here me my you your
    requested understand es ist rather something way possible able afraid unfortunately really
    honestly currently exactly explicitly specific relevant reliable real time above question
    request ai language model assistant lo siento désolé leider desculpe извините 抱歉 对不起
    すみません"""
)


# Comparing texts and reading numbers

NEGATIONS = _set(
    "not no non never neither nor cannot without nicht kein keine pas não niet nie не нет 不 没 "
    "لا नहीं"
)
ARTICLES = _set("the a an")
NEED_THEIR_A = _set("major minor flat sharp positive negative few little")
"""After these, "a" is a musical key or a blood group, or turns the meaning round."""

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMERALS = {word: value for value, word in enumerate(_SMALL.split())}
NUMERALS |= {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)}
_SCALES = {
    12: "dozen",
    100: "hundred 百",
    10**3: "thousand thousands tausend duizend mille mila тысяча тысячи тысяч тыс ألف 千 천",
    10**4: "万 萬 만",
    10**5: "lakh lakhs",
    10**6: "million millions millionen millón millones milhão milhões milione milioni miljoen "
    "miljon miljoner milyon mio mln mn миллион миллиона миллионов млн مليون",
    10**7: "crore crores",
    10**8: "亿 億 억",
    10**9: "billion billions milliard milliards milliarde milliarden miliardo miliardi miljard "
    "miljarder milyar mrd bln bn миллиард миллиарда миллиардов млрд مليار",
    10**12: "trillion trillions",
}
SCALES = {word: value for value, names in _SCALES.items() for word in names.split()}
MONEY_SCALES = {"k": 10**3, "m": 10**6, "mm": 10**6, "b": 10**9, "t": 10**12}
SCALE_STEMS = tuple(
    _set("milio milj milh milia millo milli bilh bilio bilj billo billi tril lacs dozen")
)
"""A word that starts so, and is no listed scale or unit, may be a size that varies by country."""
MINUS = _set("minus negative moins menos meno минус 负 負 マイナス 마이너스")

RESULTS = _either("therefore, thus, hence, so, equals, resulting in, for a total of")
EXPLAINING = _either("because, since, as there, given that")
COMMENTING = _either("so, as, which")
ALTERNATIVES = _either("or, to, and, maybe")
NO_NUMBER = _either("no, none")
NUMBER_LEADS = _set(
    "is are was were be been being it's that's has have had get gets got equals equal total "
    "answer result value sum about around roughly approximately approx exactly just only "
    "probably likely still now say think take takes took cost costs make makes made pay pays paid "
    "spend spends spent need needs left did come comes amounts contain contains currently "
    "additional ist sind beträgt etwa ca circa est sont environ es son "
    "é são è aproximadamente это около примерно 是 为 有 约 共 約 は 약"
)
"""Words that may stand before a number and leave it as it is."""
NUMBER_LINKS = _set("of a an the for with in on at to and by than from as that which if when over")
"""Words that join a number to the rest of its sentence."""
NUMBER_FILLERS = _set(
    "more total altogether left remaining each rounded approx exactly approximately "
    "long old tall high wide deep still now is are was were will would can has have st nd rd th "
    "个 個 です 개 입니다"
)
"""Words that may follow a number and are no unit."""
QUALIFIERS = _set(
    "or than least most between over under above below up down within nearly almost plus loss "
    "deficit debt decrease decline drop fell root point sqrt log ln sin cos tan pi squared cubed "
    "factorial half halves third quarter fourth fifth sixth seventh eighth ninth tenth hundredth "
    "thousandth hundreds mil oder ou или 以上 以下 兆"
)
"""Words that change a number beside them, even where the question uses them too."""
PRONOUN_LEADS = _set("no the each any this which")
"""After these, "one" is no number."""
RATE_WORDS = _set("/ per a an each every pro par por")
UNIT_ASKERS = _set("many in en em viele cuántos cuántas quantos quantas сколько 多少 几")
"""Words after which a question names the unit that it wants."""
POWERS = {"square": "^2", "sq": "^2", "cubic": "^3"}

CURRENCIES = {
    "$": "dollar usd us$ dólar dólares 美元",
    "€": "euro eur евро 欧元",
    "£": "gbp pound",
    "jpy": "¥ yen 円",
    "cny": "¥ yuan rmb 元",
    "₹": "rupee inr rs Rs",
    "₽": "ruble rouble rub руб рублей",
    "chf": "franc",
    "cad": "C$",
    "aud": "A$",
    "brl": "R$ reais",
    "¢": "cent",
}
_UNITS = CURRENCIES | {
    "%": "percent pct prozent",
    "‰": "",
    "°": "degree deg",
    "°C": "° degree celsius",
    "°F": "° degree fahrenheit",
    "µg": "μg ug mcg microgram",
    "mg": "milligram",
    "g": "gram gramm gramme gramo 克",
    "kg": "Kg KG kilogram kilo кг 公斤 千克",
    "lb": "pound",
    "oz": "ounce",
    "t": "ton tonne",
    "nm": "nanometer nanometre",
    "mm": "millimeter millimetre",
    "cm": "centimeter centimetre см 厘米",
    "m": "meter metre mètre metro м 米",
    "km": "Km KM kilometer kilometre км 公里 千米",
    "inch": "inches",
    "ft": "foot feet",
    "yd": "yard",
    "mi": "mile",
    "ml": "mL milliliter millilitre",
    "l": "L liter litre",
    "gal": "gallon",
    "ms": "millisecond",
    "s": "sec second sekunden seconde segundo 秒",
    "min": "minute minuten minuto минут 分钟",
    "h": "hr hour stunde stunden heure hora часа часов 小时 時間",
    "day": "tag tage jour día dia дня дней 天",
    "week": "wk woche wochen semaine semana 周",
    "month": "monat monate mois mes meses 个月",
    "year": "yr jahr jahre ans año года лет 年",
    "mi/h": "mph",
    "km/h": "kph kmh",
    "kB": "KB kilobyte",
    "MB": "megabyte",
    "GB": "gigabyte",
    "TB": "terabyte",
    "W": "watt",
    "V": "volt",
    "A": "amp ampere",
    "J": "joule",
    "N": "newton",
    "Hz": "hertz",
    "Ω": "ohm",
    "mol": "mole",
    "person": "people",
    "child": "children",
}
_METRIC = _set("g m s W Wh V A J N Hz Pa B b bit bps eV mol cal Ω")
_SYMBOLS = {prefix + unit for prefix in "nμmckMGT" for unit in _METRIC} | _set(
    "Pa eV bit bps cal dL dl IU ppm dB psi bar atm rpm bpm mmHg tsp tbsp ha px KiB MiB GiB"
)
_SPELLINGS = {unit: f"{unit} {names}".split() for unit, names in _UNITS.items()}
UNITS = {symbol: frozenset([symbol]) for symbol in _SYMBOLS} | {
    name: frozenset(unit for unit, others in _SPELLINGS.items() if name in others)
    for names in _SPELLINGS.values()
    for name in names
}
"""What each spelling of a unit can mean. A pound is a weight or a sum of money."""
