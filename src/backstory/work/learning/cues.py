"""The turns of phrase by which a message is taken apart."""

import re


def _any(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


# Text that is not the user's own
BORROWED = re.compile(
    r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*|<([\w-]+)[^<>\n]{0,200}>.*?(?:</\1>|\Z)", re.DOTALL | re.MULTILINE
)
QUOTED = re.compile(r"\"[^\"]{1,2000}\"|[“„«「][^“”«»「」]{1,2000}[”“»」]|`[^`\n]+`|(?<!\w)'[^\n]{1,500}?'(?!\w)")
CODE = re.compile(r"[{};]\s*$|^\s*(?:#|//|\$ )|\w\(.*\)\s*$|\w ?= ?\S")

# Who is speaking
FIRST_PERSON = _any(r"\b(?:i|im|ive|my|me|mine|myself|we|our|ours|us)\b")
FOREIGN_FIRST_PERSON = _any(
    r"\b(?:ich|mein\w*|wir|unser\w*|je|j'\w+|mon|ma|mes|nous|yo|soy|tengo|vivo|trabajo|me llamo|estudio|mis?|gustan?"
    r"|somos|eu|sou|tenho|moro|meus?|minhas?|io|sono|ho|abito|lavoro|mi[oa]|ik|mijn|jag|jeg|min|jestem|mam|mieszkam"
    r"|pracuję|mój|moja|jsem|mám|olen|benim|ben|saya|aku|tôi|я|мо[йяи]|меня|мене|мы|είμαι|έχω|أنا|אני|मैं|मेर\w*)\b"
    r"|[我私僕俺]|저는|나는|제가"
)

# Frames in which "I" is somebody else
STORY = _any(
    r"role[- ]?play(?!ing games?)|\bpretend\b|\bin character\b|\blet'?s play\b|\bbegin the (?:story|scene|adventure)"
    r"|^\*[^*\n]+\*(?: |$)|\b(?:play|take) the (?:role|part)\b|rollenspiel|jeu de rôle|juego de rol"
)
CASTING = _any(
    r"^(?:you(?: are|'re)(?: now)?|(?:i want you to |please )?act as|you(?:'ll| will) be) (?:my|an?|the) "
    r"(?![^.\n]*(?:assistant|expert|tutor|coach|help|engineer|developer|programmer|advis[eo]r))"
)
STORY_OVER = _any(r"out of character|\booc\b|in real life|(?:stop|end|enough|done)\b[^.\n]{0,20}(?:role|game|pretend)")
SUPPOSING = _any(
    r"(?:^|[,;] |\b(?:now|ok|okay|so|just) )(?:suppos(?:e|ing)|imagine|assum(?:e|ing)|(?:let'?s )?say (?:that )?(?:i"
    r"|my|we)|let'?s say|what if|picture this|yeah,? right|oh,? (?:great|sure))\b|hypothetical|thought experiment"
    r"|sake of argument|\b(?:angenommen|stell dir vor|supongamos|imagina|supposons|imaginons|представь|допустим)\b|假设"
    r"|假如"
)
_WRITING = r"(?:text|sentence|paragraph|passage|excerpt|essay|draft|e-?mail|letter|message|story|poem|post|bio|quote)"
TEXT_TASK = _any(
    r"\b(?:translate|proof-?read|re-?write|re-?phrase|re-?word|paraphrase|summari[sz]e|transcribe|spell-?check|riddle"
    r"|grammar|grammatical\w*|lyrics|how (?:do|would|can|to) (?:you |i )?say|fictional|made-up|first[- ]person"
    r"|(?:fix|correct|edit|polish|improve|check|shorten|solve|continue|rate|review|classify) (?:the following"
    rf"|th(?:is|ese)(?= ?[^\w\s]|$| for)|my (?:english|writing|(?:\w+ )?{_WRITING}))|(?:turn|make) this|(?:sent me"
    r"|received) this"
    rf"|(?:this|that|here(?:'s| is)(?: an?| the| my)?|the following) (?:\w+ )?{_WRITING}"
    r"|übersetz\w*|korrigier\w*|tradu[cizs]\w*|corrig[ei]\w*|vertaal|przetłumacz|переведи\w*|исправь\w*)\b|翻译|翻訳|번역"
)
EVERY_MESSAGE = _any(
    r"\b(?:everything|whatever|all|each|every|anything)\b[^.\n]{0,25}\bi (?:say|send|write|type|paste)"
)
TO_COME = _any(r"\b(?:my|some\w*|text|for me|following|next)\b|:$")
POINTS_BACK = _any(r"\b(?:this|that|above|it)\b")
LEAD_IN = re.compile(r"[:：](?=\s|$)|：")
OWN_LEAD_IN = _any(
    r"\b(?:about (?:me|myself|us)|background|context|fyi|btw|note|ps|update|news|correction|reminder|remember|mind|know"
    r"|also|on me|facts?|info|things?|setup|stack|situation|preferences?|rules?|question|problem|reference|decision"
    r"|one|edit|honest)\W*$"
)
ABOUT_ME = _any(r"\b(?:about (?:me|myself)|my (?:setup|stack|background|details))\W*$")
PREAMBLE = _any(
    r"^.{0,40}?\b(?:mention|should know|remember|note|add|in mind|forget|(?:doctor|gp) (?:said|says|told me))"
    r"(?: that|:|,)? (?=(?:i|im|my|we|our)\b)"
)
LETTER = re.compile(r"^(?:Dear [^\n]{1,40}|(?:Hi|Hello) [^\n,]{1,30},|(?:From|Subject): [^\n]*)\n", re.MULTILINE)
REPORTED = _any(
    r"\b(?:said|says|wrote|writes|told (?:me|us)|texted|claims?|asked|goes like|dream(?:t|ed)|assumes?|thinks|saying"
    r"|people (?:\w+ )?think|in (?:the|this|my|our) (?:game|story|dream|campaign|novel))\b"
)


# What announces itself as lasting
ONWARDS = _any(
    r"\b(?:from now on|from here on|going forward|henceforth|ab jetzt|ab sofort|désormais|de ahora en adelante)\b"
    r"|^\W*(?:(?:and|also|please),? )?(?:in (?:the )?future|by default|next time)\b"
)
RULE = _any(
    r"^\W*(?:\w+, )?(?:(?:please|and|also|just|can you|could you|you should|i want you to) )*"
    r"(?:(?:always|never) (?!mind|the |an? |been|heard|\w+(?:ed|ing)\b)|stop \w+ing|(?:whenever|every time"
    r"|when) you (?!s[a]y|said)\w+(?<!ed)\b.*, |(?:don'?t|do not) ever|call me (?-i:[A-Z])|(?:keep|make|give|write"
    r"|start|end|don'?t|do not)\b.* your (?:answers|replies|responses)|i(?:'d| would) (?:rather|prefer(?: it)?(?: if"
    r"| that)?) you\b)"
)
NO_ORDER = _any(
    r"^\W*(?:i|im|we|my|our|it|the|this|that|there|he|she|they|an?|what|how|will|is|do i|should|\w+[^sy]s)\b(?!.*\byou)"
)
OUTCOME = _any(
    r"\b\w{2,}ing\b.+ (?:(?:fixed|solved|resolved) (?:it|the|my|that|this)\b|did the trick|worked\W*$"
    r"|did(?:n'?t| not) (?:work|help|fix))|\b(?:fixed|solved) .{1,40} by \w+ing\b|\bthe (?:fix|solution) was\b"
)
INTRODUCTION = _any(
    r"^(?:as|being) an? |^about me|^name's |\blike me\b|^let's (?:use|go with|stick)|^the (?:project|app|repo"
    r"|codebase|backend) (?:is called|is written|uses|runs)|^(?!(?:\w+ )?(?:click|is|it|not|over|right|in|from|go"
    r"|stop|start)\b)[\w -]{3,40} here\b|^(?:hi|hey|hello)\W+(?:it'?s|this is) |^(?:just |recently )?(?:moved"
    r"|switched|decided|been|got|working on) "
)

# Clauses, and those that assert nothing lasting
CLAUSE = _any(
    r"(?:[,;]| [-–—]+|—) ?(?:(?:and|but|so|because|since) )?(?=(?:i|im|my|we|our|he|she|they|it|its|what|whats|wh?ich"
    r"|how|where|were can|why|when|who|thanks|is|are|can|could|should|would|will|do|does|any|please|give|tell"
    r"|help)\b)|, so | \((?=i\b)|[,，] ?(?=¿)| (?:and|but|so|because|since|as|although|though|given(?: that)?"
    r"|mind that) (?=(?:i|im|my|we|our|he|she|what|how|can you)\b)"
)
ASKING = _any(
    r"^\W*(?:(?:and|but|so|also|ok|hey|hi),? )?(?:what|whats|wh?ich(?! (?:is|was|has))|how|where|why|when(?! you"
    r"| i )|who|am|is|are|was|were|can|could|should|would|will|do(?! not)|does|did|have|has|any)\b|¿"
)
UNREAL = _any(
    r"\b(?:if|unless|whether|i wish|might|maybe|perhaps|someday|one day|would(?! rather| prefer)|(?:i|we)'d(?! rather"
    r"| prefer)|my (?:character|protagonist|narrator|hero\w*)|thinking (?:of|about)|considering|kidding|wenn|si|se"
    r"|если)\b|如果"
)
PASSING = _any(
    r"\b(?:today|tonight|tomorrow|right now|just now|this (?:morning|afternoon|evening|time|once|one|chat|conversation)"
    r"|for now|last night|heute|aujourd'hui|hoy|hoje|oggi|сегодня)\b|今天|今日"
)
ABOUT_THE_CHAT = _any(
    r"^\W*(?:\w+,? ){0,2}?(?:i|we|im)(?:'m|'ve| am| was| have)?(?: (?:just|really|still|also|not|don'?t|do not|can'?t"
    r"|been))* (?:need|want(?! to become)|wanted|think|thought|guess|wonder\w*|understand|see|mean|meant|hope|tried"
    r"|trying(?! to (?:learn|lose|quit|save|cut))|disagree|looking|curious|sure|confused|stuck|sorry|asking|asked"
    r"|heard|read (?:\w+ )?that|noticed|forg[eo]t|agree|appreciate|getting|get it|feel\w*|know (?:if|what|how|why)"
    r"|(?:a|another|one|no) (?:quick )?(?:question|idea|clue)|(?:like|love|hate) (?:it(?! when)|that|this|how))\b"
    r"|\b(?:i|we)(?:'ll| will) be\b"
)
AT_HAND = _any(
    r"\b(?:the|my|your|this|that) (?:\w+ )?(?:answer|point|question|example|option|file|error|function|command|build)\b"
    r"|\b(?:an?|two|some) (?:\w+ )?(?:function|list|array|string|csv|file|dataframe|spreadsheet|variable|loop"
    r"|query)s?\b|\b(?:which|this|that|other) one\b|\blol\b| (?:it|them)$"
)
"""It speaks of things that mean nothing outside the chat."""
SUBJECT = _any(r"\b(?:i|im|ive|we)\b|^\W*(?:\w+,? ){0,3}?(?:my|our|he|she)\b|\bfor me than\b|\bmy \w+ (?-i:[A-Z])")
BELONGING = _any(
    r"\bmy (?:[\w-]*year[- ]old \w+|(?:wife|husband|partner|son|daughter|cat|dog) (?-i:[A-Z]\w+)"
    r"|(?:thesis|dissertation|phd|novel|podcast|blog) (?:on|about) [\w -]+)"
)
"""A request may take a fact for granted."""
COMPANION = _any(r"(?:\w+,? )?my \w+(?: (?-i:[A-Z])\w+)?")
"""The first half of "my wife and I", which is no clause."""
OUTSIDER = _any(r"\W*(?:\w+,? )??my (?:\w+ )?(?:friend|co-?worker|colleague|neighbou?r|boss|client)s?\b(?! and i)")
FOLLOWING = _any(r"(?:s?he|which)\b")
REQUEST = _any(
    r"^\W*(?:please )?(?:help|give|tell|show|write|make|draft|explain|suggest|recommend|find|plan|list|create|check"
    r"|fix)\b"
)
