package text

import "strings"

// Every word here is common enough to be one token, after a space, in the
// usual vocabularies. That keeps a prompt's length predictable to a token or
// two without the tokenizer.
var (
	nouns = strings.Fields(`
		account action address agent answer area article author bank battery board boat book border box branch
		bridge budget building business camera campaign car card case center chain change channel chapter child
		church city class client clock club coach code college column command committee community company
		computer contract copy council country course court credit crew customer data date deal decision
		department design desk detail device director district doctor document door draft driver editor
		effect election employee energy engine entry error event example experiment factory family farm
		feature field figure file film flight floor forest form friend function game garden gate goal
		government group guest guide history hospital hotel house idea image index industry input island
		item job journal judge key kitchen label lake language law layer leader lesson letter level library
		limit line list machine manager map market material meeting member memory message method model
		module museum nation network note number object offer office officer order output owner package page
		paper parent park partner party path patient pattern payment people period picture pilot place plan
		plant player policy port price problem process product program project question queue reader reason
		record region report request research result review risk river road room route rule sample schedule
		school screen season section server service session ship shop signal site source speech staff stage
		station store story street student study summer supply survey system table target task teacher team
		test theory ticket tool topic tower town train tree trial truck unit user valley value version
		village visit voice wall water weather week window winter worker writer`)
	verbs = strings.Fields(`
		accepted added approved asked built called carried changed checked chose closed compared completed
		confirmed considered covered created crossed described designed developed discussed ended entered
		examined explained filled finished fixed followed found gave held helped improved included joined
		kept led left listed lost made marked measured mentioned met missed moved named needed noticed
		offered opened ordered passed planned prepared protected raised reached read received recorded
		reduced removed replaced reported returned reviewed saved saw selected sent served shared showed
		signed sold started stopped studied supported tested took tracked used visited watched wrote`)
	actions = strings.Fields(`
		accept add build change check choose close compare cover create describe design discuss explain
		find finish fix follow handle help improve include join keep list load mark measure move open order
		plan prepare protect reach read record reduce remove replace report review save select send share
		show sign start stop study support test track update use visit watch write`)
	adjectives = strings.Fields(`
		big bright broad busy careful central cheap clean clear cold common complete current daily dark deep
		different difficult direct dry famous fast final foreign formal free fresh full general good great
		heavy hidden high huge large late little local long low main major modern narrow national natural
		new next normal northern personal popular previous private public quick quiet rare real recent red
		regular remote rich safe second serious shared short similar simple slow small southern special
		standard strange strong technical typical warm weekly whole wide young`)
	prepositions = strings.Fields(`
		about after against at before behind beside for from in inside near on outside through under with without`)
	adverbs = strings.Fields(`
		already also always carefully finally later never often once quickly rarely recently slowly soon then`)
)

// slots maps a pattern's placeholders to their words.
var slots = map[byte][]string{
	'N': nouns, 'V': verbs, 'I': actions, 'A': adjectives, 'P': prepositions, 'D': adverbs,
}

// statements has a pattern of every length from shortest to longest units, so
// that a text of any length ends with a whole sentence.
var statements = compile(
	"They $V it.",
	"The $N $V it.",
	"We $V the $N.",
	"The $N $V the $N.",
	"Please $I the $A $N.",
	"Our $N $V a $A $N.",
	"Each $N must $I the $N.",
	"The $A $N $D $V the $N.",
	"They $V the $N $P the $N.",
	"This $N $V the $N $P the $N.",
	"You should $I the $N and $I the $N.",
	"The $A $N $V the $N $P our $N.",
	"Every $N will $I its $N $P the $A $N.",
	"When the $N $V it, we $V the $A $N.",
	"If the $N is $A, $I the $N $P the $N.",
	"After the $N $V the $N, a $A $N $V the $N.",
	"The $N $P the $N was $A, so they $V the $A $N.",
	"Although the $N $D $V the $N, the $N $V only one $A $N.",
)

var questions = compile(
	"Who $V it?",
	"Who $V the $N?",
	"Which $N $V the $N?",
	"How can we $I the $N?",
	"Why did the $N $I the $N?",
	"Should the $A $N $I the $A $N?",
	"What did the $N $I $P the $A $N?",
)

// functions are pieces of source code. A text takes them in rotation, so that
// a short sample has the same mix of punctuation as a long one.
var functions = compile(
	"def $I($N, $N):\n    if not $N:\n        return None\n    $N = $N.$I($N)\n    return $N\n\n",
	"// $I the $A $N\nfor (const $N of $N) {\n  $N.$I($N, $N);\n}\n\n",
	"$N, err := $I($N)\nif err != nil {\n\treturn $N, err\n}\n\n",
	"SELECT $N, $N FROM $N WHERE $N > 0 ORDER BY $N;\n\n",
)
