# A world uses a few of each list, so no two are worded alike.
sentences:
- The {label} of {subject} is {value}.
- For {subject}, the {label} is {value}.
- Records give {value} as the {label} of {subject}.
- '{subject} has {value} as its {label}.'
- Under {label}, the entry for {subject} reads {value}.
- Asked about the {label} of {subject}, a clerk answered {value}.
- In the case of {subject}, the {label} was put down as {value}.
- It is confirmed that {subject} lists {value} for its {label}.
- We found {value} when we looked up the {label} of {subject}.
- As to the {label}, {subject} is on file with {value}.
- The register names {value} as the {label} for {subject}.
- Nobody disputes the {label} of {subject}, which is {value}.
- Sources on {subject} agree that the {label} is {value}.
- '{subject} reports its {label} as {value}.'
fields:
- '{label}: {value}'
- '- {label}: {value}'
- '**{label}** {value}'
- '| {label} | {value} |'
- '{label} = {value}'
- '* {label} ... {value}'
lists:
- 'These have {value} as their {label}:'
- 'Every entry whose {label} is {value}:'
- 'A full list, for the {label} {value}:'
- 'On file under the {label} {value}:'
- 'With {value} as {label}, we count the following:'
profile: ['{subject}', '{subject} ({noun})', 'About {subject}', '{subject}: an overview', 'Profile of {subject}']
story: ['News of {subject}', 'A closer look at {subject}', 'Notes on {subject}', '{subject}, revisited', 'Memo: {subject}']
register: ['{subject}: list of {plural}', 'The {plural} of {subject}', '{subject} and its {plural}', 'Index of {plural}, {subject}']
background: ['What makes a good {noun}', 'A short history of {plural}', 'Understanding the {label}', 'Common questions on {plural}', 'How {plural} are recorded', 'Why the {label} matters']
hints:
- This page on {subject} covers {labels}.
- Read on for {labels}, and more about {subject}.
- All that is known of {subject}, including {labels}.
- '{subject} in detail: {labels} ...'
- Looking for {labels}? See the full entry on {subject}.
- An account of {subject} that goes into {labels}.
fillers:
- Few {plural} have been described as often.
- Opinions on this {noun} have changed over the years.
- Older accounts should be read with care.
- Corrections are welcome, and are checked before they appear.
- Like most {plural}, it took a while to become known.
- Those who know the subject well tend to start with the basics.
- Much more could be said, and perhaps will be.
- The details were gathered from several registers.
- Similar names are a common source of confusion.
- No two {plural} are quite the same.
- A newcomer is often surprised by how much is written down.
- Comparing {plural} takes patience.
single:
- What is {what}?
- Find {what}.
- I need {what}.
- Can you look up {what}?
- Tell me {what}.
several:
- For {which}, give {what}.
- Make a table of {which}, with {what}.
- I am compiling {which}. Please find {what}.
- Look up {what} for {which}.
- Collect {what}, for {which}.
forms:
- 'Answer with a table that has the columns: {columns}.'
- 'Use a Markdown table, headed {columns}.'
- 'Reply with just a table ({columns}).'
- 'Columns: {columns}.'
