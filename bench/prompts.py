"""Prompts for fitting the gate and the ranker, beside the benchmark's own questions. All are model-labelled."""

# No stored chat bears on these, unless by chance.
OFF_TOPIC = """
What is the square root of 1764?
How many ounces are in a kilogram?
Solve 3x + 7 = 31.
What's 15% of 240?
Is 91 a prime number?
Convert 12 miles to kilometres.
What is the boiling point of ethanol?
Explain photosynthesis in simple terms.
How does a nuclear reactor work?
Why is the sky blue?
What causes tides?
How do vaccines train the immune system?
What is the difference between a virus and a bacterium?
Describe the structure of an atom.
What is the speed of light?
How far away is Andromeda?
Explain plate tectonics.
What do mitochondria do?
How do bats navigate in the dark?
What is the largest animal that ever lived?
Name the noble gases.
How does a refrigerator keep things cold?
Why do airplanes stay up?
What is a black hole?
How is steel made?
What makes a volcano erupt?
What is the capital of Mongolia?
Which river is the longest in Asia?
What currency is used in Peru?
List the countries that border Austria.
How tall is Kilimanjaro?
Who was the first emperor of Rome?
When did the Ottoman Empire end?
What started the Thirty Years' War?
Who built Machu Picchu?
Tell me about the Hanseatic League.
Who invented the telegraph?
Who wrote Middlemarch?
Summarise the plot of Macbeth.
What is utilitarianism?
Explain inflation to a child.
What does a central bank do?
What is habeas corpus?
Translate "where is the station" into Hungarian.
How do you say butterfly in Italian?
What does "ubiquitous" mean?
Give me a synonym for reluctant.
Spell the word for fear of spiders.
What is the plural of octopus?
When should one use whom?
Conjugate the French verb venir.
Write a haiku about frost.
Tell me a joke.
Tell me a riddle.
Write a sonnet on a rusty anchor.
Make up a name for a goblin.
Give me five words that start with Q.
Invent a tongue twister.
Write a short fable about a crow and a snail.
Flip a coin.
Pick a random number.
Count backwards from twenty.
How do I unclog a drain?
How do I sharpen a chisel?
How can I get rust off a wrench?
How do I tie a bowline?
How do I jump-start a tractor?
How do I bleed a radiator?
How long should I boil an egg?
Can I freeze tofu?
How do I remove candle wax from linen?
I wonder how magnets work.
I need the formula for the volume of a cone.
Can you explain what a catalyst is?
Could you tell me how lightning forms?
Do you know what a quasar is?
Help me understand Ohm's law.
What are the rules of curling?
How does the knight move in shogi?
How many keys does an accordion have?
What is the Fortran syntax for a do loop?
Show me a regex for a MAC address.
What is a red-black tree?
What does TCP's slow start do?
Explain the difference between AC and DC.
What is the atomic number of tungsten?
Are penguins found in the Arctic?
Why do leaves change colour?
What is the lifespan of a tortoise?
What are the symptoms of scurvy?
What is the function of the spleen?
How is cheese aged?
What time zone is Reykjavik in?
Who painted the ceiling of the Sistine Chapel?
What's the weather like on Venus?
Compare granite and basalt.
Give an example of an oxymoron.
What is the chemical formula of baking soda?
How many bones are in the human foot?
Who discovered penicillin?
What year did the Titanic sink?
Where is Timbuktu?
Which planet has the most rings?
How do submarines dive?
What is a palindrome?
Wie hoch ist die Zugspitze?
¿Cuál es la capital de Bolivia?
Pourquoi la mer est-elle salée ?
光合作用是什么？
asdfgh
qwzx plimb
test
Who are you?
What can you do?
Are you there?
Hi there, how is it going?
How are you feeling?
What is the date today?
Say something funny.
Try again.
Shorter, please.
Make it rhyme.
""".strip().splitlines()

OFF_TOPIC_ABROAD = """
Wie lang ist die Donau?
Erkläre mir, wie ein Kühlschrank funktioniert.
Schreib ein Gedicht über den Nebel.
¿Cuántos huesos tiene una mano?
Explica la teoría de la evolución.
¿Quién pintó Las Meninas?
Quelle est la distance entre la Terre et la Lune ?
Écris une fable sur un renard.
Comment fonctionne un aimant ?
Chi ha scritto la Divina Commedia?
Quanto fa dodici per nove?
Como se forma um arco-íris?
Hoe werkt een windmolen?
Ile nóg ma pająk?
Почему небо голубое?
Кто изобрёл радио?
Напиши стихотворение про зиму.
长城有多长？
解释一下万有引力。
写一首关于月亮的诗。
富士山の高さは？
虹はどうしてできるの？
지구는 왜 둥근가요?
피타고라스 정리를 설명해 줘.
""".strip().splitlines()

# Each is filled with words from one of the assistant's replies, which is then the evidence.
ABOUT_A_REPLY = [
    "What did you tell me about {}?",
    "Can you remind me what you suggested for {}?",
    "Earlier you explained {}. What was that again?",
    "You mentioned something about {} in a previous chat. What did you say?",
    "What was your advice on {}?",
    "What was that point about {}?",
]

# Short statements as they stand in a new store, each with a later message that needs it.
FIRST_WORDS = [
    ("Our boiler was serviced on Tuesday and the pressure valve was replaced.", "What was done to the boiler?"),
    ("I locked myself out and had to climb in through the bathroom window.", "How did I get into the house that time?"),
    ("My daughter starts at the music school in September.", "When does my kid begin her lessons?"),
    ("I can't eat anything with gluten, it makes me ill.", "Suggest a bread recipe for me."),
    ("We went with Postgres for the invoicing service.", "Which database did we pick?"),
    ("The wifi router is behind the bookshelf in the hall.", "Where is the router?"),
    ("I ran my first half marathon in two hours and four minutes.", "What was my race time?"),
    ("My landlord raised the rent to 940 a month.", "How much do I pay for my flat?"),
    ("I drive a 2012 Skoda estate with a dodgy clutch.", "What car do I have?"),
    ("Last summer a seagull stole my sandwich on the pier.", "Tell me the seagull story again."),
    ("I'm learning the cello, mostly Bach so far.", "Which instrument do I play?"),
    ("My thesis is on coastal erosion in estuaries.", "Give me a title idea for my thesis."),
    ("The vet said that the rabbit needs more hay and fewer pellets.", "What should I feed the rabbit?"),
    ("I work night shifts at a hospital pharmacy.", "What is my job?"),
    ("We planted garlic and leeks in the north bed.", "What's growing in my garden?"),
    ("The deploy failed because the certificate had expired.", "Why did the deploy break?"),
    ("My grandmother taught me to make plum dumplings.", "Who showed me how to cook dumplings?"),
    ("I twisted my ankle bouldering and have to rest for a month.", "Plan a workout that suits my injury."),
    ("Our flight to Lisbon leaves at six in the morning.", "When do we fly?"),
    ("I moved to a small flat in Tartu last week.", "Where do I live?"),
    ("The novel that I'm writing has a lighthouse keeper as its narrator.", "Who narrates the novel?"),
    ("I hate coriander, it tastes like soap to me.", "Is there any herb I dislike?"),
    ("The meeting with the accountant was moved to Friday.", "When is the accountant meeting?"),
    ("My laptop has 16 GB of RAM and no graphics card.", "Can my computer run a large model?"),
    ("I switched to a ThinkPad after the old MacBook drowned in tea.", "Which computer do I use?"),
    ("The commute from Croydon to the office takes me an hour each way.", "Where is my home?"),
    ("Biscuit, our beagle, howls whenever the phone rings.", "Do I have any animals?"),
    ("I've been on sertraline since January and it makes me drowsy.", "What medication am I taking?"),
    ("I finally finished Dune and started on Hyperion.", "Which books have I read?"),
    ("I mark exam papers until midnight during term.", "What is my profession?"),
    ("My Brompton's back tyre is flat again.", "What is wrong with my bike?"),
    ("Tomas and I celebrate ten years together next week.", "Who is my partner?"),
    ("Meine Schwester wohnt seit März in Graz.", "Wo wohnt meine Schwester?"),
    ("Mi perro tiene miedo de las tormentas.", "¿De qué tiene miedo mi perro?"),
    ("J'ai acheté un vélo rouge au marché.", "De quelle couleur est mon vélo ?"),
    ("Мой брат работает врачом в Казани.", "Где работает мой брат?"),
    ("我上个月在京都买了一把茶壶。", "我在京都买了什么？"),
    ("私の猫は毎朝五時に起きます。", "猫は何時に起きますか？"),
    ("Ich habe mir beim Skifahren das Knie verdreht.", "Was ist mit meinem Knie passiert?"),
    ("Unsere Miete steigt im Januar auf 870 Euro.", "Wie hoch ist die Miete?"),
    ("Trabajo de noche en una panadería.", "¿Dónde trabajo?"),
    ("Ma fille apprend le violon depuis septembre.", "Qu'est-ce que ma fille apprend ?"),
    ("Il mio treno per Bologna parte alle sette.", "A che ora parte il treno?"),
    ("Comprei uma geladeira nova no sábado.", "Quando comprei a geladeira?"),
    ("Mijn moeder wordt in juni zeventig.", "Hoe oud wordt mijn moeder?"),
    ("Мы посадили на даче три яблони.", "Сколько яблонь мы посадили?"),
    ("我女儿明年要去上海读大学。", "我女儿在哪里读大学？"),
    ("先週、新しい自転車を買いました。", "自転車はいつ買った？"),
    ("우리 강아지 이름은 보리예요.", "강아지 이름이 뭐였지?"),
]
